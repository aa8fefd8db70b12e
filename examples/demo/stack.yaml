# A small shop: a database and a router, an API on top of both, and three services that use the API.
name: demo

defaults:
  namespace: demo
  apply:
    createNamespace: true
    timeout: 2m

releases:
  # Brings the Route CRD. Each release with a Route waits for it; bowline infers those edges.
  - name: routing
    chart: ./charts/routing

  - name: database
    chart: ./charts/database

  - name: api
    chart: ./charts/service
    needs: [database]
    values: [values/api.yaml]

  - name: storefront
    chart: ./charts/service
    needs: [api]
    set: {replicas: 2, route: /}

  - name: admin
    chart: ./charts/service
    needs: [api]
    set: {route: /admin}

  - name: worker
    chart: ./charts/service
    needs: [api]
