package pdb

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/version"
	apiversion "k8s.io/apimachinery/pkg/version"
)

// Server is what the API server offers for PDBs.
type Server struct {
	Version string
	// HasEvictionPolicy says that PDBs have unhealthyPodEvictionPolicy.
	HasEvictionPolicy bool
}

// ServerVersion asks for the server's version.
func ServerVersion(server interface {
	ServerVersion() (*apiversion.Info, error)
}) (*version.Version, error) {
	info, err := server.ServerVersion()
	if err != nil {
		return nil, fmt.Errorf("asking the server for its version: %w", err)
	}
	return version.ParseGeneric(info.GitVersion)
}

// HasEvictionPolicy reports whether a server's PDBs have unhealthyPodEvictionPolicy.
// 1.26 takes the field, and drops it unless a feature gate is on.
func HasEvictionPolicy(server *version.Version) bool {
	return server.AtLeast(version.MajorMinor(1, 26))
}
