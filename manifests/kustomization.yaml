apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - crds/addresshistories.yaml
  - crds/addresspools.yaml
  - crds/ippools.yaml
  - crds/nodeslicepools.yaml
  - crds/overlappingrangeipreservations.yaml
  - whereabouts.yaml
# No image is published: put the one that you pushed here.
images:
  - name: localhost/whereabouts-ts
    newName: localhost/whereabouts-ts
    newTag: 0.2.0
