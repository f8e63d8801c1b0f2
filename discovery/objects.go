package discovery

import (
	"context"
	"crypto/sha256"
)

const objectsProtocol = "/moyai/objects/find/1"

func objectKey(name string) key { return sha256.Sum256([]byte("object\x00" + name)) }

// Objects is the directory of remote objects. It is searched as that of
// functions is, but shares no name with it and cannot be listed.
type Objects struct {
	discovery *Discovery
	directory directory
}

// ServeObjects answers for names with what describe returns, unless that is nil.
func (d *Discovery) ServeObjects(describe func(name string) []byte) *Objects {
	o := &Objects{d, directory{objectsProtocol, objectKey, func(name string) []functionAnswer {
		if description := describe(name); description != nil {
			return []functionAnswer{{name, description}}
		}
		return nil
	}}}
	d.host.SetStreamHandler(objectsProtocol, o.directory.serve)
	return o
}

// Provide has the DHT send those who look for a name here. It does not wait.
func (o *Objects) Provide(name string) { o.discovery.adverts.add(objectKey(name)) }

// Withdraw stops renewing an advert.
func (o *Objects) Withdraw(name string) { o.discovery.adverts.remove(objectKey(name)) }

// Lookup is [Discovery.Lookup] in this directory. The interfaces are the descriptions.
func (o *Objects) Lookup(ctx context.Context, name string) ([]Function, error) {
	if err := (functionAnswer{Name: name}).validate(); err != nil {
		return nil, err
	}
	return o.discovery.survey(ctx, o.directory, name)
}
