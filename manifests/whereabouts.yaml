# Written from the chart by `npm run manifests`. Change it with a kustomization, not by hand.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: whereabouts-operator
  namespace: kube-system
  labels:
    app.kubernetes.io/part-of: whereabouts
    app.kubernetes.io/version: 0.2.0
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app: whereabouts-operator
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: whereabouts-operator
  namespace: kube-system
  labels:
    app.kubernetes.io/part-of: whereabouts
    app.kubernetes.io/version: 0.2.0
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: whereabouts
  namespace: kube-system
  labels:
    app.kubernetes.io/part-of: whereabouts
    app.kubernetes.io/version: 0.2.0
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/part-of: whereabouts
    app.kubernetes.io/version: 0.2.0
  name: whereabouts-operator
rules:
  - apiGroups:
      - whereabouts.cni.cncf.io
    resources:
      - ippools
    verbs:
      - get
      - list
      - watch
      - create
      - patch
      - delete
  - apiGroups:
      - whereabouts.cni.cncf.io
    resources:
      - overlappingrangeipreservations
      - nodeslicepools
    verbs:
      - get
      - list
      - watch
      - create
      - update
      - delete
  - apiGroups:
      - whereabouts.cni.cncf.io
    resources:
      - ippools/status
      - overlappingrangeipreservations/status
    verbs:
      - patch
  - apiGroups:
      - whereabouts.cni.cncf.io
    resources:
      - nodeslicepools/status
      - addresspools/status
    verbs:
      - update
  - apiGroups:
      - whereabouts.cni.cncf.io
    resources:
      - addresspools
    verbs:
      - list
      - watch
      - patch
  - apiGroups:
      - ''
    resources:
      - pods
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - ''
    resources:
      - nodes
    verbs:
      - list
      - watch
  - apiGroups:
      - apps
    resources:
      - statefulsets
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - k8s.cni.cncf.io
    resources:
      - ipamclaims
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - k8s.cni.cncf.io
    resources:
      - network-attachment-definitions
    verbs:
      - list
      - watch
  - apiGroups:
      - ''
    resources:
      - events
    verbs:
      - create
  - apiGroups:
      - admissionregistration.k8s.io
    resources:
      - validatingwebhookconfigurations
    resourceNames:
      - whereabouts-webhooks
    verbs:
      - get
      - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/part-of: whereabouts
    app.kubernetes.io/version: 0.2.0
  name: whereabouts-cni
rules:
  - apiGroups:
      - ''
    resources:
      - pods
    verbs:
      - get
  - apiGroups:
      - ''
    resources:
      - nodes
      - namespaces
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - whereabouts.cni.cncf.io
    resources:
      - addresspools
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - ''
    resources:
      - pods
    verbs:
      - list
      - watch
  - apiGroups:
      - k8s.cni.cncf.io
    resources:
      - ipamclaims
    verbs:
      - get
  - apiGroups:
      - k8s.cni.cncf.io
    resources:
      - ipamclaims/status
    verbs:
      - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/part-of: whereabouts
    app.kubernetes.io/version: 0.2.0
  name: whereabouts-operator
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: whereabouts-operator
subjects:
  - kind: ServiceAccount
    name: whereabouts-operator
    namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/part-of: whereabouts
    app.kubernetes.io/version: 0.2.0
  name: whereabouts-cni
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: whereabouts-cni
subjects:
  - kind: ServiceAccount
    name: whereabouts
    namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/part-of: whereabouts
    app.kubernetes.io/version: 0.2.0
  name: whereabouts-operator
  namespace: kube-system
rules:
  - apiGroups:
      - ''
    resources:
      - secrets
    verbs:
      - create
  - apiGroups:
      - ''
    resources:
      - secrets
    resourceNames:
      - whereabouts-webhook-cert
    verbs:
      - get
      - update
  - apiGroups:
      - coordination.k8s.io
    resources:
      - leases
    verbs:
      - create
  - apiGroups:
      - coordination.k8s.io
    resources:
      - leases
    resourceNames:
      - whereabouts-controller.whereabouts.cni.cncf.io
    verbs:
      - get
      - update
  - apiGroups:
      - whereabouts.cni.cncf.io
    resources:
      - addresshistories
    verbs:
      - get
      - list
      - create
      - update
      - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/part-of: whereabouts
    app.kubernetes.io/version: 0.2.0
  name: whereabouts-cni
  namespace: kube-system
rules:
  - apiGroups:
      - whereabouts.cni.cncf.io
    resources:
      - ippools
    verbs:
      - get
      - list
      - create
      - patch
  - apiGroups:
      - whereabouts.cni.cncf.io
    resources:
      - overlappingrangeipreservations
    verbs:
      - get
      - list
      - watch
      - create
      - update
      - delete
  - apiGroups:
      - whereabouts.cni.cncf.io
    resources:
      - nodeslicepools
    verbs:
      - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/part-of: whereabouts
    app.kubernetes.io/version: 0.2.0
  name: whereabouts-operator
  namespace: kube-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: whereabouts-operator
subjects:
  - kind: ServiceAccount
    name: whereabouts-operator
    namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/part-of: whereabouts
    app.kubernetes.io/version: 0.2.0
  name: whereabouts-cni
  namespace: kube-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: whereabouts-cni
subjects:
  - kind: ServiceAccount
    name: whereabouts
    namespace: kube-system
---
apiVersion: v1
kind: Service
metadata:
  name: whereabouts-operator-metrics
  namespace: kube-system
  labels:
    app.kubernetes.io/part-of: whereabouts
    app.kubernetes.io/version: 0.2.0
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  selector:
    app: whereabouts-operator
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics
---
apiVersion: v1
kind: Service
metadata:
  name: whereabouts-webhook
  namespace: kube-system
  labels:
    app.kubernetes.io/part-of: whereabouts
    app.kubernetes.io/version: 0.2.0
spec:
  selector:
    app: whereabouts-operator
  ports:
    - name: webhook
      port: 443
      targetPort: 9443
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: whereabouts
  namespace: kube-system
  labels:
    app.kubernetes.io/part-of: whereabouts
    app.kubernetes.io/version: 0.2.0
    app.kubernetes.io/component: node
spec:
  selector:
    matchLabels:
      name: whereabouts
  minReadySeconds: 5
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 10%
      maxUnavailable: 0
  template:
    metadata:
      labels:
        name: whereabouts
        app: whereabouts
      annotations:
        whereabouts.cni.cncf.io/layouts: ippool,address
    spec:
      hostNetwork: true
      serviceAccountName: whereabouts
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - effect: NoSchedule
          operator: Exists
      containers:
        - name: whereabouts
          image: localhost/whereabouts-ts:0.2.0
          imagePullPolicy: IfNotPresent
          command:
            - /install-cni
          env:
            - name: NODENAME
              valueFrom:
                fieldRef:
                  apiVersion: v1
                  fieldPath: spec.nodeName
            - name: WHEREABOUTS_NAMESPACE
              valueFrom:
                fieldRef:
                  apiVersion: v1
                  fieldPath: metadata.namespace
            - name: CNI_BIN_DIR
              value: /host/opt/cni/bin
            - name: CNI_CONF_DIR
              value: /host/etc/cni/net.d
            - name: WHEREABOUTS_STATE_DIR
              value: /host/var/lib/cni/whereabouts
          startupProbe:
            exec:
              command:
                - /install-cni
                - check
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 90
          livenessProbe:
            exec:
              command:
                - /install-cni
                - check
            periodSeconds: 30
            timeoutSeconds: 10
          readinessProbe:
            exec:
              command:
                - /install-cni
                - check
                - --ready
            periodSeconds: 30
            timeoutSeconds: 25
            failureThreshold: 2
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
                - ALL
            readOnlyRootFilesystem: true
            runAsGroup: 0
            runAsUser: 0
            seccompProfile:
              type: RuntimeDefault
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 50m
              memory: 96Mi
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: cni-net-dir
              mountPath: /host/etc/cni/net.d
            - name: cnibin
              mountPath: /host/opt/cni/bin
            - name: state
              mountPath: /host/var/lib/cni/whereabouts
      volumes:
        - name: cni-net-dir
          hostPath:
            path: /etc/cni/net.d
            type: DirectoryOrCreate
        - name: cnibin
          hostPath:
            path: /opt/cni/bin
            type: DirectoryOrCreate
        - name: state
          hostPath:
            path: /var/lib/cni/whereabouts
            type: DirectoryOrCreate
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: whereabouts-operator
  namespace: kube-system
  labels:
    app.kubernetes.io/part-of: whereabouts
    app.kubernetes.io/version: 0.2.0
    app.kubernetes.io/component: operator
spec:
  replicas: 2
  selector:
    matchLabels:
      app: whereabouts-operator
  template:
    metadata:
      labels:
        app: whereabouts-operator
        control-plane: controller-manager
      annotations:
        whereabouts.cni.cncf.io/layouts: ippool,address
    spec:
      serviceAccountName: whereabouts-operator
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - effect: NoSchedule
          key: node-role.kubernetes.io/control-plane
          operator: Exists
        - effect: NoSchedule
          key: node-role.kubernetes.io/master
          operator: Exists
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app: whereabouts-operator
          matchLabelKeys:
            - pod-template-hash
      containers:
        - name: controller
          image: localhost/whereabouts-ts:0.2.0
          imagePullPolicy: IfNotPresent
          command:
            - /whereabouts-operator
          args:
            - controller
            - --namespace=kube-system
            - --log-level=info
            - --webhook-service-name=whereabouts-webhook
            - --webhook-secret-name=whereabouts-webhook-cert
            - --webhook-config-name=whereabouts-webhooks
          ports:
            - name: metrics
              containerPort: 8080
            - name: healthz
              containerPort: 8081
            - name: webhook
              containerPort: 9443
          startupProbe:
            httpGet:
              path: /healthz
              port: healthz
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 90
          livenessProbe:
            httpGet:
              path: /healthz
              port: healthz
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: healthz
            periodSeconds: 5
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
                - ALL
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            seccompProfile:
              type: RuntimeDefault
          resources:
            limits:
              memory: 384Mi
            requests:
              cpu: 50m
              memory: 128Mi
          terminationMessagePolicy: FallbackToLogsOnError
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: whereabouts-webhooks
  labels:
    app.kubernetes.io/part-of: whereabouts
    app.kubernetes.io/version: 0.2.0
webhooks:
  - name: vippool.whereabouts.cni.cncf.io
    admissionReviewVersions:
      - v1
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 5
    clientConfig:
      service:
        name: whereabouts-webhook
        namespace: kube-system
        path: /validate-whereabouts-cni-cncf-io-v1alpha1-ippool
    rules:
      - apiGroups:
          - whereabouts.cni.cncf.io
        apiVersions:
          - v1alpha1
        operations:
          - CREATE
          - UPDATE
        resources:
          - ippools
    matchConditions:
      - name: bypass-cni-plugin
        expression: "!(request.userInfo.username in ['system:serviceaccount:kube-system:whereabouts', 'system:serviceaccount:kube-system:whereabouts-operator'])"
  - name: vnodeslicepool.whereabouts.cni.cncf.io
    admissionReviewVersions:
      - v1
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 5
    clientConfig:
      service:
        name: whereabouts-webhook
        namespace: kube-system
        path: /validate-whereabouts-cni-cncf-io-v1alpha1-nodeslicepool
    rules:
      - apiGroups:
          - whereabouts.cni.cncf.io
        apiVersions:
          - v1alpha1
        operations:
          - CREATE
          - UPDATE
        resources:
          - nodeslicepools
    matchConditions:
      - name: bypass-cni-plugin
        expression: "!(request.userInfo.username in ['system:serviceaccount:kube-system:whereabouts', 'system:serviceaccount:kube-system:whereabouts-operator'])"
  - name: voverlappingrangeipreservation.whereabouts.cni.cncf.io
    admissionReviewVersions:
      - v1
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 5
    clientConfig:
      service:
        name: whereabouts-webhook
        namespace: kube-system
        path: /validate-whereabouts-cni-cncf-io-v1alpha1-overlappingrangeipreservation
    rules:
      - apiGroups:
          - whereabouts.cni.cncf.io
        apiVersions:
          - v1alpha1
        operations:
          - CREATE
          - UPDATE
        resources:
          - overlappingrangeipreservations
    matchConditions:
      - name: bypass-cni-plugin
        expression: "!(request.userInfo.username in ['system:serviceaccount:kube-system:whereabouts', 'system:serviceaccount:kube-system:whereabouts-operator'])"
  - name: vaddresspool.whereabouts.cni.cncf.io
    admissionReviewVersions:
      - v1
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 5
    clientConfig:
      service:
        name: whereabouts-webhook
        namespace: kube-system
        path: /validate-whereabouts-cni-cncf-io-v1alpha1-addresspool
    rules:
      - apiGroups:
          - whereabouts.cni.cncf.io
        apiVersions:
          - v1alpha1
        operations:
          - CREATE
          - UPDATE
        resources:
          - addresspools
    matchConditions:
      - name: bypass-cni-plugin
        expression: "!(request.userInfo.username in ['system:serviceaccount:kube-system:whereabouts', 'system:serviceaccount:kube-system:whereabouts-operator'])"
  - name: vnetworkattachmentdefinition.whereabouts.cni.cncf.io
    admissionReviewVersions:
      - v1
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      service:
        name: whereabouts-webhook
        namespace: kube-system
        path: /validate-k8s-cni-cncf-io-v1-networkattachmentdefinition
    rules:
      - apiGroups:
          - k8s.cni.cncf.io
        apiVersions:
          - v1
        operations:
          - CREATE
          - UPDATE
        resources:
          - network-attachment-definitions
