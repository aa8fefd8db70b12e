apiVersion: kro.run/v1alpha1
kind: ResourceGraphDefinition
metadata:
  name: site
spec:
  schema:
    apiVersion: v1alpha1
    kind: Site
    spec:
      greeting: string
    status:
      greeting: ${page.data.greeting}
  resources:
    - id: page
      template:
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: ${schema.metadata.name}
        data:
          greeting: ${schema.spec.greeting}
