apiVersion: sheaf.dev/v1
kind: TemplateTest
metadata: {name: webapp}
spec:
  template: webapp.yaml
  cases:
  - name: with only an image
    inputs: {image: shop}
    expect:
    - objects.web.spec.replicas == 2
    - "!has(objects.route) && !has(status.url)"
  - name: with a host and a queue
    metadata: {name: shop}
    inputs: {image: shop, host: shop.example.com, queues: [mail]}
    observed: {db: {status: {host: pg}}}
    expect:
    - objects.settings.data.DATABASE_URL == "postgres://pg/shop"
    - status.url == "https://shop.example.com" && status.outputs.database == "pg"
    golden: golden/webapp.yaml
  - {name: with no image, inputs: {}, expectError: spec.image}
