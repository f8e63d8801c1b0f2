// Package natlab runs the built commands behind real NATs and firewalls, made
// from Linux network namespaces, nftables and tc.
//
// A lab is a backbone with hosts and routers on it, and more hosts on each
// router's LAN. None of it has a link to the machine's own network. Its
// namespaces have no names and last only as long as the test's process, so labs
// cannot collide, and a killed test leaves nothing behind.
package natlab
