package network

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/libp2p/go-libp2p/core/crypto"

	"github.com/moyai-net/moyai/internal/home"
	"github.com/moyai-net/moyai/internal/p2p/membership"
)

const (
	backupVersion = 1
	// maxBackup is far above a roster at its limits. It keeps a mistaken file from being read whole.
	maxBackup = 2 << 30
)

// backup is all that makes a home one member of one network.
type backup struct {
	Made       time.Time        `cbor:"1,keyasint"`
	Key        []byte           `cbor:"2,keyasint"`
	Membership membership.State `cbor:"3,keyasint"`
	Addresses  addressBook      `cbor:"4,keyasint"`
}

// Saved describes a backup that was made or restored.
type Saved struct {
	Made time.Time
	Self membership.Entry
	// Others counts the other members that the peer knows.
	Others int
	// Withdrawn counts the open invites that restoring it has ended.
	Withdrawn int
}

// Backup writes a home's identity and membership to a new file. A peer may be running there.
func Backup(homeDir, path string) (Saved, error) {
	key, err := home.StoredKey(homeDir)
	if err != nil {
		return Saved{}, err
	}
	b := backup{Made: time.Now().Round(0)}
	if b.Membership, err = loadMembership(homeDir); err != nil {
		return Saved{}, err
	}
	if key == nil || !b.Membership.InNetwork() {
		return Saved{}, membership.ErrNoNetwork
	}
	roster, err := rosterOf(key, b.Membership)
	if err != nil {
		return Saved{}, fmt.Errorf("the membership in %s cannot be restored: %w", homeDir, err)
	}
	if b.Key, err = key.Raw(); err != nil {
		return Saved{}, err
	}
	b.Addresses, _, _ = home.Load[addressBook](homeDir, addressesFile, addressesVersion) // they are only hints
	if err = home.Create(path, backupVersion, b); errors.Is(err, fs.ErrExist) {
		err = fmt.Errorf("%s exists, and a backup replaces nothing: give another name", path)
	}
	return b.describe(roster), err
}

// Restore makes a home the member that a backup was made of. What the home already knows of that
// network stays. Every invite is withdrawn, since it may have been used or withdrawn after the backup.
func Restore(homeDir, path string, logger *slog.Logger) (_ Saved, err error) {
	b, key, err := readBackup(path)
	if err != nil {
		return Saved{}, err
	}
	var roster *membership.Roster
	var damage error
	h, err := home.Reclaim(homeDir, key, logger, func() (err error) {
		var present membership.State
		if present, damage = presentMembership(homeDir, key, b.Membership); damage != nil && !errors.Is(damage, home.ErrDamaged) {
			return damage
		}
		roster, err = rosterOf(key, b.Membership.With(present))
		return err
	})
	if errors.Is(err, home.ErrLocked) {
		return Saved{}, fmt.Errorf("%w: stop it first, with `peer stop`", err)
	} else if err != nil {
		return Saved{}, err
	}
	defer func() { err = errors.Join(err, h.Close()) }()
	if damage != nil {
		if err := home.SetAside(h.Path(membershipFile), logger, damage, "the backup takes its place"); err != nil {
			return Saved{}, err
		}
	}
	saved := b.describe(roster)
	saved.Withdrawn = roster.WithdrawAll()
	if book, _, _ := home.Load[addressBook](h.Dir(), addressesFile, addressesVersion); len(book.Peers) == 0 {
		if err := home.Save(h.Dir(), addressesFile, addressesVersion, b.Addresses); err != nil {
			return Saved{}, err
		}
	}
	return saved, home.Save(h.Dir(), membershipFile, membershipVersion, roster.State())
}

// presentMembership returns what a home has, unless that is damaged or would be lost to a backup.
func presentMembership(dir string, key crypto.PrivKey, restored membership.State) (none membership.State, _ error) {
	state, _, err := home.Load[membership.State](dir, membershipFile, membershipVersion)
	if err != nil || !state.InNetwork() {
		return none, err
	}
	if state.Own.Signer() != restored.Own.Signer() {
		return none, fmt.Errorf("%s holds the membership of another identity than the backup: move that folder away, or restore into a new one with --home", dir)
	}
	roster, err := rosterOf(key, state)
	if err != nil {
		return none, home.Damaged(filepath.Join(dir, membershipFile), err)
	}
	if members := len(roster.Members()); members > 1 && !state.SameNetwork(restored) {
		return none, fmt.Errorf("this peer is now in another network, of %d members: run `peer leave` first", members)
	}
	return state, nil
}

func readBackup(path string) (b backup, key crypto.PrivKey, err error) {
	if info, err := os.Stat(path); err != nil {
		return b, nil, err
	} else if !info.Mode().IsRegular() || info.Size() > maxBackup {
		return b, nil, fmt.Errorf("%s is not a file that `peer backup` wrote", path)
	}
	if b, _, err = home.Load[backup](filepath.Dir(path), filepath.Base(path), backupVersion); err == nil {
		if key, err = b.check(); err != nil {
			err = home.Damaged(path, err)
		}
	}
	if errors.Is(err, home.ErrDamaged) {
		err = fmt.Errorf("%w, or is not a file that `peer backup` wrote; nothing was changed", err)
	}
	return b, key, err
}

func (b backup) check() (crypto.PrivKey, error) {
	key, err := home.ParseKey(b.Key)
	if err != nil {
		return nil, err
	}
	if !b.Membership.InNetwork() {
		return nil, errors.New("it holds no membership")
	}
	_, err = rosterOf(key, b.Membership)
	return key, err
}

func (b backup) describe(roster *membership.Roster) Saved {
	return Saved{Made: b.Made, Self: roster.Self(), Others: max(len(roster.Members())-1, 0)}
}

func rosterOf(key crypto.PrivKey, state membership.State) (*membership.Roster, error) {
	roster, err := membership.NewRoster(key, state.Profile())
	if err != nil {
		return nil, err
	}
	return roster, roster.Restore(state)
}
