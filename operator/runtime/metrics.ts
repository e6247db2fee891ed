import { Counter, Gauge, Histogram, type Registry } from 'prom-client';
import type { Scope } from './scope.ts';

type Samples = Iterable<readonly [label: string, value: number | bigint]>;

/** Makes metrics. Those of a scope are served until it ends. */
export function metricsIn(registry: Registry, scope?: Scope) {
  const maker =
    <Metric>(Kind: new (config: { name: string; help: string }) => Metric, more?: object) =>
    (name: string, help: string, ...labelNames: string[]): Metric => {
      const config = { name, help, labelNames, registers: [registry], ...more };
      const metric = new Kind(config);
      scope?.defer(() => registry.removeSingleMetric(name));
      return metric;
    };
  return {
    counter: maker(Counter),
    gauge: maker(Gauge),
    histogram: maker(Histogram),
    /** A gauge that is read at each scrape. Samples with the same label add up. */
    collected: (name: string, help: string, label: string, read: () => Samples): void => {
      const fill = (): void => {
        gauge.reset();
        for (const [key, value] of read()) gauge.inc({ [label]: key }, Number(value));
      };
      const gauge = maker(Gauge, { collect: scope ? () => scope.run(fill) : fill })(name, help, label);
    },
  };
}

export type Metrics = ReturnType<typeof metricsIn>;
