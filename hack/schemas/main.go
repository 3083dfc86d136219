// Command schemas writes the JSON schemas for editors and for kustomize, from the generated CRDs.
package main

import (
	"encoding/json"
	"log"
	"os"
	"path/filepath"
	"strings"

	"sigs.k8s.io/yaml"
)

type schema = map[string]any

// object gives kustomize the keys of the lists that people most often patch in a workload.
const object = `
type: object
properties:
  spec:
    type: object
    properties:
      template: &template
        type: object
        properties:
          spec:
            type: object
            properties:
              volumes: &named {type: array, x-kubernetes-patch-strategy: merge, x-kubernetes-patch-merge-key: name, items: {type: object}}
              containers: &containers
                <<: *named
                items: {type: object, properties: {env: *named}}
              initContainers: *containers
      jobTemplate: {type: object, properties: {spec: {type: object, properties: {template: *template}}}}
`

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: schemas CRD-FOLDER OUTPUT-FOLDER")
	}
	for _, kind := range []string{"Bundle", "BundleTemplate", "NodeDrain"} {
		root := read(kind)
		root["$schema"], root["required"] = "http://json-schema.org/draft-07/schema#", []string{"apiVersion", "kind", "metadata", "spec"}
		delete(at(root, "properties"), "status")
		forEditors(root)
		write(strings.ToLower(kind)+".json", root)
	}

	write("recipe.json", forRecipes())

	bundle, manifest := read("Bundle"), schema{}
	check(yaml.Unmarshal([]byte(object), &manifest))
	resources := at(bundle, "properties", "spec", "properties", "resources")
	write("kustomize.json", schema{"definitions": schema{"dev.sheaf.v1.Bundle": schema{
		"type": "object", "x-kubernetes-group-version-kind": []schema{{"group": "sheaf.dev", "version": "v1", "kind": "Bundle"}},
		"properties": schema{"spec": schema{"type": "object", "properties": schema{"resources": schema{
			"type": "array", "x-kubernetes-patch-strategy": "merge", "x-kubernetes-patch-merge-key": resources["x-kubernetes-list-map-keys"].([]any)[0],
			"items": schema{"type": "object", "properties": schema{"spec": schema{"type": "object", "properties": schema{"object": manifest}}}},
		}}}},
	}}})
}

// recipe lacks what a Recipe takes from a Bundle.
const recipe = `
$schema: http://json-schema.org/draft-07/schema#
type: object
required: [apiVersion, kind, metadata, spec]
properties:
  apiVersion: {const: sheaf.dev/v1}
  kind: {const: Recipe}
  metadata: {type: object}
  spec:
    type: object
    oneOf: [{required: [helm]}, {required: [kustomize]}, {required: [manifests]}]
    properties:
      helm:
        type: object
        required: [chart]
        properties:
          chart: {type: string, description: "A folder, an archive, an OCI reference, or a name in a repository."}
          repo: {type: string, description: The URL of the repository.}
          version: {type: string}
          release: {type: string, description: The name of the release. The default is that of the Recipe.}
          valuesFiles: {type: array, items: {type: string}}
          values: {type: object, description: Values that override the files.}
      kustomize: {type: string, description: A folder for kubectl kustomize.}
      manifests: {type: array, items: {type: string}, description: Files and folders of plain manifests.}
      serviceAccount: {type: string, description: "The Bundle's service account, which is made with the least permissions."}
      bundleNamespace: {type: string, description: "A namespace that only administrators edit, for the Bundle and its account."}
      forEditors: {type: boolean, description: Adds the kinds of the packed CRDs to the edit role.}
`

const match = `
type: object
description: Selects objects. Each field is a pattern, in which * stands for any text.
properties: {apiVersion: {type: string}, kind: {type: string}, name: {type: string}, namespace: {type: string}}
`

func forRecipes() schema {
	var root, selector schema
	check(yaml.Unmarshal([]byte(recipe), &root))
	check(yaml.Unmarshal([]byte(match), &selector))
	settings := at(read("Bundle"), "properties", "spec")
	rule := at(settings, "properties", "resources", "items")
	delete(settings, "required")
	for _, field := range []string{"resources", "serviceAccountName", "release"} {
		delete(at(settings, "properties"), field)
	}
	delete(at(rule, "properties"), "spec")
	rule["required"], rule["description"], at(rule, "properties")["match"] = []string{"match"}, "Fields for the resources whose objects match.", selector
	spec := at(root, "properties", "spec", "properties")
	spec["bundle"], spec["resources"] = settings, schema{"type": "array", "items": rule}
	forEditors(root)
	return root
}

func read(kind string) schema {
	var crd schema
	text, err := os.ReadFile(filepath.Join(os.Args[1], "sheaf.dev_"+strings.ToLower(kind)+"s.yaml"))
	check(err)
	check(yaml.Unmarshal(text, &crd))
	return at(at(crd, "spec")["versions"].([]any)[0].(schema), "schema", "openAPIV3Schema")
}

func at(s schema, path ...string) schema {
	for _, key := range path {
		s = s[key].(schema)
	}
	return s
}

// forEditors closes each object that the server would prune, so that an editor marks a typo.
func forEditors(s schema) {
	if properties, has := s["properties"].(schema); has {
		s["additionalProperties"] = false
		for _, property := range properties {
			forEditors(property.(schema))
		}
	}
	if items, has := s["items"].(schema); has {
		forEditors(items)
	}
}

func write(name string, s schema) {
	text, err := json.MarshalIndent(s, "", "  ")
	check(err)
	check(os.MkdirAll(os.Args[2], 0o750))
	check(os.WriteFile(filepath.Join(os.Args[2], name), append(text, '\n'), 0o600))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
