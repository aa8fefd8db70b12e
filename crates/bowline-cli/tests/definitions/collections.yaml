apiVersion: kro.run/v1alpha1
kind: ResourceGraphDefinition
metadata: {name: collections}
spec:
  schema:
    apiVersion: v1alpha1
    kind: Spread
    spec:
      zones: "[]string"
      sizes: "[]integer | default=[1,2]"
      note: string
      ratio: float | default=1
    status:
      name: ${schema.metadata.name}
      count: ${size(cells)}
      names: ${cells.map(cell, cell.metadata.name)}
      absent: ${main.data.?absent}
      skipped: ${follower.metadata.name}
      deep:
        found: ${main.data.found}
        note: ${main.data.note}
      conditions:
        - "${runtime.newCondition({type: 'Spread', status: size(cells) > 1 ? 'True' : 'False', reason: 'Counted'})}"
        - "${runtime.newCondition({type: 'Up', status: runtime.condition(schema, 'Ready').status})}"
  resources:
    - id: found
      externalRef:
        apiVersion: v1
        kind: Secret
        metadata: {namespace: parity, selector: {matchLabels: {tier: db}}}
    - id: main
      template:
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: main}
        data:
          found: ${found.map(it, string(it.data.key)).sort().join(",")}
          note: "${has(schema.spec.note) ? schema.spec.note : omit()}"
          ratio: ${string(schema.spec.ratio / 4.0)}
          escaped: ${"${HOME}"} $PATH
    - id: cells
      forEach:
        - zone: ${schema.spec.zones}
        - width: ${schema.spec.sizes}
      readyWhen: ["${each.data.zone != ''}"]
      template:
        apiVersion: v1
        kind: ConfigMap
        metadata: {name: "${zone}-${string(width)}"}
        data: {zone: "${zone}"}
    - id: extra
      includeWhen: ["${has(schema.spec.note)}"]
      template: {apiVersion: v1, kind: ServiceAccount, metadata: {name: extra}}
    - id: follower
      template: {apiVersion: v1, kind: ServiceAccount, metadata: {name: "after-${extra.metadata.name}"}}
