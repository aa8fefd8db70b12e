# yaml-language-server: $schema=./stack.schema.json
name: STACK_NAME

# What every release inherits.
defaults:
  namespace: STACK_NAME
  apply:
    createNamespace: true

releases:
  - name: backend
    chart: ./charts/hello

  - name: frontend
    chart: ./charts/hello
    needs: [backend] # starts once backend is ready
    set:
      greeting: Hello from the frontend
      replicas: 2
