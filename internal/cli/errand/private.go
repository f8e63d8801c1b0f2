package errand

import "github.com/moyai-net/moyai/internal/syntax/lazy"

// Private matches the paths that are not sent just because a command mentions them. Python reads this pattern too.
var Private = lazy.Regexp(`(^|/)(\.(env(\.[^/]*)?|envrc|git|hg|svn|ssh|netrc|aws|azure|kube|docker|gnupg|npmrc|pypirc|pgpass|git-credentials|Renviron)|id_(rsa|ecdsa|ed25519))(/|$)` +
	`|\.(pem|key|p12)$|(^|[/_.-])(credentials|secrets?|token)\.(json|txt|ya?ml|toml|ini|env)$`)
