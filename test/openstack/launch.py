"""Initialises or serves one OpenStack service: launch.py init|serve SERVICE STATE_FOLDER PORT"""
import pathlib
import socketserver
import sys
import threading
from wsgiref import simple_server

action, service, state, port = sys.argv[1:]
sys.argv = [service, '--config-file', f'{state}/{service}.conf']


class Server(socketserver.ThreadingMixIn, simple_server.WSGIServer):
    daemon_threads = True
    request_queue_size = 128


# SQLite fails one of two transactions that overlap, so writers take turns.
writing = threading.Lock()


def in_turn(work):
    def locked(*args, **kwargs):
        with writing:
            return work(*args, **kwargs)
    return locked


def serve(application):
    def dispatch(environment, start_response):
        handle = application if environment['REQUEST_METHOD'] == 'GET' else in_turn(application)
        return handle(environment, start_response)

    simple_server.make_server('127.0.0.1', int(port), dispatch, Server).serve_forever()


def create_tables(metadata):
    """From the models, because Neutron's and Octavia's migrations do not run on SQLite."""
    import sqlalchemy
    engine = sqlalchemy.create_engine(f'sqlite:///{state}/{service}.db')
    sqlalchemy.event.listen(engine, 'connect', lambda connection, _: connection.execute('pragma synchronous=off'))
    metadata.create_all(engine)
    return engine


def init_keystone():
    from keystone import server
    from keystone.cmd import bootstrap
    from keystone.common.sql import upgrades
    server.configure(config_files=[sys.argv[2]])
    upgrades.offline_sync_database_to_version()
    first = bootstrap.Bootstrapper()
    first.admin_username = first.project_name = first.admin_role_name = 'admin'
    first.admin_password = pathlib.Path(state, 'admin-password').read_text()
    first.bootstrap()


def serve_keystone():
    from keystone.server import wsgi
    serve(wsgi.initialize_public_application())


def init_neutron():
    from neutron.db.migration.models import head
    create_tables(head.get_metadata())


def serve_neutron():
    from neutron.cmd.eventlet import server
    server.main()


def init_octavia():
    from octavia.common import constants
    from octavia.db import base_models, models
    engine = create_tables(base_models.BASE.metadata)
    # The migrations would have filled the tables to which foreign keys point.
    for model, names in {
        models.Algorithm: constants.SUPPORTED_LB_ALGORITHMS,
        models.AmphoraRoles: constants.SUPPORTED_AMPHORA_ROLES,
        models.ClientAuthenticationMode: constants.SUPPORTED_CLIENT_AUTH_MODES,
        models.HealthMonitorType: constants.SUPPORTED_HEALTH_MONITOR_TYPES,
        models.LBTopology: constants.SUPPORTED_LB_TOPOLOGIES,
        models.OperatingStatus: constants.SUPPORTED_OPERATING_STATUSES,
        models.Protocol: constants.SUPPORTED_PROTOCOLS,
        models.ProvisioningStatus: constants.SUPPORTED_PROVISIONING_STATUSES,
        models.SessionPersistenceType: constants.SUPPORTED_SP_TYPES,
        models.VRRPAuthMethod: constants.SUPPORTED_VRRP_AUTH,
    }.items():
        engine.execute(model.__table__.insert(), [{'name': name} for name in set(names)])


def stand_in_for_nova():
    """Octavia asks Nova to attach and detach an amphora's port, and its no-op compute driver does neither."""
    from octavia.compute.drivers.noop_driver.driver import NoopComputeDriver
    from octavia.network.data_models import Interface
    from octavia.network.drivers.neutron.allowed_address_pairs import AllowedAddressPairsDriver

    def plug_port(driver, amphora, port):
        driver.neutron_client.update_port(port.id, {'port': {'device_id': amphora.compute_id}})
        return Interface(compute_id=amphora.compute_id, network_id=port.network_id, port_id=port.id,
                         fixed_ips=port.fixed_ips)

    def detach_port(_, compute_id, port_id):
        AllowedAddressPairsDriver().neutron_client.update_port(port_id, {'port': {'device_id': ''}})

    AllowedAddressPairsDriver.plug_port = plug_port
    NoopComputeDriver.detach_port = detach_port


def serve_octavia():
    """The API and the worker share a process, which lets the in-memory message transport join them."""
    from octavia.api import app
    application = app.setup_app(argv=sys.argv)
    from octavia.common import constants, rpc
    from octavia.controller.queue.v2 import endpoints
    from oslo_config import cfg
    from oslo_messaging import Target
    stand_in_for_nova()
    target = Target(topic=constants.TOPIC_AMPHORA_V2, server=cfg.CONF.host)
    worker = rpc.get_server(target, [endpoints.Endpoints()], executor='threading')
    worker.dispatcher.dispatch = in_turn(worker.dispatcher.dispatch)
    worker.start()
    serve(application)


globals()[f'{action}_{service}']()
