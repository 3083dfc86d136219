// Package integration tests the controller and the commands on the harness of package bubble, a file per feature.
// The controller has the rights of deploy/sheaf.yaml.
package integration
