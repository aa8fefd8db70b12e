# All three kinds of node in one graph. The database's address and generated password flow to a second
# release and to a composition; each reference is an edge, so no `needs` is written.
name: shop

defaults:
  namespace: shop
  apply:
    timeout: 2m

manifests:
  # Holds the Namespace, so every other node waits for it.
  - name: foundation
    path: ./foundation

releases:
  - name: db
    chart: ./charts/database
    outputs:
      host: ${object("Service", "db").spec.clusterIP}
      password: ${string(object("Secret", "db").data["password"])}

  - name: api
    chart: ./charts/api
    inputs:
      database:
        host: ${outputs.db.host}
        password: ${outputs.db.password}

compositions:
  - name: storefront
    definition: ./webapp.rgd.yaml
    spec:
      image: nginx:1.29-alpine
      replicas: 2
      database:
        host: ${outputs.db.host}
        password: ${outputs.db.password}
