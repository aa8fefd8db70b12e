apiVersion: kro.run/v1alpha1
kind: ResourceGraphDefinition
metadata: {name: functions}
spec:
  schema:
    apiVersion: v1alpha1
    kind: Calculator
    spec:
      text: string | default="Hello, World"
      tags: 'map[string]string | default={"b":"2","a":"1"}'
    status:
      length: ${size(results.data.upper)}
      share: ${double(size(results.data)) / 8.0}
      age: ${timestamp("2026-01-02T03:04:05Z") - timestamp("2026-01-01T00:00:00Z") > duration("1h") && has(results.data.upper)}
  resources:
    - id: results
      template:
        apiVersion: v1
        kind: ConfigMap
        metadata:
          name: results
          labels: '${schema.spec.tags.merge({"c": "3"})}'
        data:
          upper: ${schema.spec.text.upperAscii().replace("L", "_", 1)}
          formatted: ${"%s|%d|%.2f|%x|%e".format([schema.spec.text, 42, 1.005, hash.fnv64a("a"), 1234.5])}
          listed: ${"%s %s".format([[1, "a", 2.5], schema.spec.tags])}
          digest: ${base64.encode(hash.sha256(schema.spec.text))}
          json: '${json.marshal({"tags": schema.spec.tags, "html": {"a": "<&>"}})}'
          parsed: '${string(json.unmarshal("[1, 2.5]")[0])}'
          seeded: ${random.seededString(12, "demo")}-${string(random.seededInt(30000, 32768, "demo"))}
          lists: ${lists.insertAtIndex(lists.range(3), 3, 9).reverse().map(n, string(n)).join("-")}
          pairs: ${schema.spec.tags.transformList(key, value, key + value).sort().join()}
          quantity: ${string(quantity("1Gi").add(quantity("512Mi")).asInteger())}
          network: ${string(cidr("10.1.2.3/16").masked())} ${string(ip("::1").family())}
          version: ${string(semver("1.2.3").compareTo(semver("1.10.0")))}
          url: ${url("https://example.com:8443/a b?x=1").getEscapedPath()}
          found: ${schema.spec.text.findAll("[A-Z]").join("")}
          numbers: ${string(1e21)} ${string(0.00001)} ${string(100000000.0)} ${string(-7 / 2)}
          time: ${string(timestamp("2026-01-02T03:04:05Z") + duration("90m"))} ${string(duration("90m"))}
          bound: ${cel.bind(parts, schema.spec.text.split(", "), parts[1] + parts[0])}
          fallback: ${schema.spec.tags.?z.orValue("none")}
