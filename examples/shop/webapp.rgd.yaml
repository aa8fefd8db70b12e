apiVersion: kro.run/v1alpha1
kind: ResourceGraphDefinition
metadata:
  name: webapp
spec:
  schema:
    apiVersion: v1alpha1
    kind: WebApp
    spec:
      image: string | required=true
      replicas: integer | default=1 minimum=1
      database:
        host: string | required=true
        password: string | required=true
    status:
      url: http://${service.spec.clusterIP}
      readyReplicas: ${deployment.status.availableReplicas}
  resources:
    - id: credentials
      template:
        apiVersion: v1
        kind: Secret
        metadata:
          name: ${schema.metadata.name}
        stringData:
          PGHOST: ${schema.spec.database.host}
          PGPASSWORD: ${schema.spec.database.password}
    - id: deployment
      template:
        apiVersion: apps/v1
        kind: Deployment
        metadata:
          name: ${schema.metadata.name}
        spec:
          replicas: ${schema.spec.replicas}
          selector:
            matchLabels:
              app.kubernetes.io/instance: ${schema.metadata.name}
          template:
            metadata:
              labels:
                app.kubernetes.io/instance: ${schema.metadata.name}
            spec:
              containers:
                - name: web
                  image: ${schema.spec.image}
                  envFrom:
                    - secretRef:
                        name: ${credentials.metadata.name}
    - id: service
      template:
        apiVersion: v1
        kind: Service
        metadata:
          name: ${schema.metadata.name}
        spec:
          selector: ${deployment.spec.selector.matchLabels}
          ports:
            - port: 80
