package diff

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"

	"sheaf.dev/sheaf/internal/bundle/plan"
	"sheaf.dev/sheaf/internal/bundle/redact"
	"sheaf.dev/sheaf/internal/bundle/reference"
	v1 "sheaf.dev/sheaf/pkg/apis/sheaf/v1"
)

// Specs returns a unified diff of two specs of a Bundle, with secrets masked.
func Specs(before, after v1.BundleSpec) (string, error) {
	var secrets redact.Secrets
	var sides [2]map[string]any
	for i, spec := range []v1.BundleSpec{before, after} {
		data, _ := json.Marshal(spec) // API types marshal.
		if err := json.Unmarshal(data, &sides[i]); err != nil {
			return "", err
		}
		// Resources are keyed by name, so that their order in the list does not affect the diff.
		items, _ := sides[i]["resources"].([]any)
		byName := map[string]any{}
		for at, item := range items {
			byName[spec.Resources[at].Name] = item
		}
		sides[i]["resources"] = byName
		collectSecrets(sides[i], &secrets)
		collectSecretDefaults(spec, &secrets)
	}
	return masked(sides, secrets)
}

// Templates is Specs for the contents of a template.
func Templates(before, after v1.TemplateContent) (string, error) {
	var secrets redact.Secrets
	var sides [2]map[string]any
	for i, content := range []v1.TemplateContent{before, after} {
		data, _ := json.Marshal(content) // API types marshal, and the result decodes.
		_ = json.Unmarshal(data, &sides[i])
		collectSecrets(sides[i], &secrets)
	}
	return masked(sides, secrets)
}

func masked(sides [2]map[string]any, secrets redact.Secrets) (string, error) {
	mask(sides[0], sides[1], nil, func(at string, value any) bool {
		text, _ := reference.Text(value)
		// A default may be too short to be found by its value.
		return secrets.Scrub(text) != text || referenceValue.MatchString(at) && secrets.Scrub(strconv.Quote(text)) != strconv.Quote(text)
	})
	return Unified(sides[0], sides[1])
}

var referenceValue = regexp.MustCompile(`\.references\[\d+\]\.(default|example)`)

// collectSecrets adds the content of every Secret in a tree.
func collectSecrets(node any, secrets *redact.Secrets) {
	switch node := node.(type) {
	case []any:
		for _, item := range node {
			collectSecrets(item, secrets)
		}
	case map[string]any:
		for key, value := range node {
			if node["kind"] == "Secret" && (key == "data" || key == "stringData") {
				secrets.Add(value)
			}
			collectSecrets(value, secrets)
		}
	}
}

// collectSecretDefaults adds the defaults and examples that stand for a Secret's value, or go into a Secret.
func collectSecretDefaults(spec v1.BundleSpec, secrets *redact.Secrets) {
	isSecret := map[string]bool{}
	for _, r := range plan.Compile(&v1.Bundle{Spec: spec}).Resources {
		isSecret[r.Name] = r.Kind.Kind == "Secret"
	}
	for _, r := range spec.Resources {
		for _, ref := range r.References {
			if isSecret[r.Name] || slices.ContainsFunc(reference.Sources(ref), func(name string) bool { return isSecret[name] }) {
				secrets.Add([]any{reference.Literal(ref.Default), reference.Literal(ref.Example)})
			}
		}
	}
}
