export NODE_EXTRA_CA_CERTS=${NODE_EXTRA_CA_CERTS:-${SSL_CERT_FILE:-}} npm_config_cache=/tmp/npm-cache
export npm_config_{audit,fund,update_notifier,engine_strict}=false npm_config_package_lock=true
