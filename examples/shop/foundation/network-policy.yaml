apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: database-only-from-the-shop
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/instance: db
  ingress:
    - from:
        - podSelector: {}
