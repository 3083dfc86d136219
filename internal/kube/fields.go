package kube

import (
	"maps"
	"reflect"
	"strings"
)

// FieldsOf returns a struct's fields by their JSON names.
func FieldsOf(typ reflect.Type) map[string]reflect.Type {
	known := map[string]reflect.Type{}
	for f := range typ.Fields() {
		switch name, _, _ := strings.Cut(f.Tag.Get("json"), ","); {
		case name == "" && f.Anonymous:
			maps.Copy(known, FieldsOf(f.Type))
		case name != "" && name != "-":
			known[name] = f.Type
		}
	}
	return known
}
