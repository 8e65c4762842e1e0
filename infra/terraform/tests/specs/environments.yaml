name: orders
columns: {id: STRING}
gcp: {region: europe-west1, dataset: sales, image: "example-image:1"}
environments:
  staging:
    gcp: {project: example-staging, bucket: example-staging-archive, dataset: null}
  production:
    topic: projects/example-shop/topics/checkout
    gcp: {project: example-production, bucket: example-archive, region: us-east1, dataset: orders}
