// Package desktop talks to the services of a Linux desktop over D-Bus. No call
// starts a service, or waits long for one.
package desktop
