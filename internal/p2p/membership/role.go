// Package membership decides who belongs to a network. A network is a set of
// signed records, so any member can check any other with nobody else on line.
// The package touches neither the network nor the disk.
package membership

import "fmt"

// Role is what a member may do.
type Role string

// The roles, from the most trusted to the least.
const (
	Founder Role = "founder"
	Admin   Role = "admin"
	Member  Role = "member"
	Worker  Role = "worker"
)

// ParseRole reads a role that an invite can give. Empty means [Member].
func ParseRole(text string) (Role, error) {
	if text == "" {
		return Member, nil
	}
	if role := Role(text); role.invitable() {
		return role, nil
	}
	return "", fmt.Errorf("an invite cannot give the role %q: choose member, worker or admin", text)
}

// MaySubmit reports whether other peers take jobs from this role.
func (r Role) MaySubmit() bool { return r == Member || r.MayInvite() }

// MayInvite reports whether this role may invite and revoke.
func (r Role) MayInvite() bool { return r == Founder || r == Admin }

func (r Role) invitable() bool { return r == Admin || r == Member || r == Worker }
