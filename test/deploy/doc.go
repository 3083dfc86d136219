// Package deploy tests what lies in deploy/, with no cluster.
package deploy
