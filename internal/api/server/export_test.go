package server

import "reflect"

// Described is a route as the OpenAPI file must have it.
type Described struct {
	Page, TakesJob bool
	In, Out        reflect.Type
}

// Routes gives every route by its pattern.
func Routes() map[string]Described {
	all := map[string]Described{}
	for _, e := range routes {
		_, takesJob := reflect.New(e.in).Interface().(hasJob)
		all[e.pattern] = Described{e.audience == Page, takesJob, e.in, e.out}
	}
	return all
}
