{# The kernel makes these tunnel devices in every namespace, and they lead nowhere. #}
: 'This task must have no network, and this back end ignores its Compose file: see r2e generate --network.'
[ "$(grep -o '^[^:]*:' /proc/net/dev | tr -d ' ' | grep -vxE '(tunl|sit|gre|gretap|erspan|ip6?_vti|ip6tnl|ip6gre)0:')" = lo: ]
