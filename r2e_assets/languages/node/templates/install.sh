{% include "registry.sh" %}
cd project
{% if manager %}
npm install --global --prefix /opt/env/tools {{ manager | sh }}
{% endif %}
{% if manager.startswith("pnpm") %}
pnpm install --frozen-lockfile --ignore-scripts --store-dir /tmp/npm-cache/pnpm --package-import-method copy
{% elif manager.startswith("yarn") %}
yarn install --frozen-lockfile --ignore-scripts --ignore-engines --cache-folder /tmp/npm-cache/yarn
{% elif manager %}
export YARN_NPM_REGISTRY_SERVER=$(npm config get registry | sed 's|/$||') YARN_ENABLE_TELEMETRY=0
YARN_NODE_LINKER=node-modules YARN_GLOBAL_FOLDER=/tmp/npm-cache/yarn yarn install --no-immutable --mode=skip-build
{% else %}
npm ci --ignore-scripts || npm ci --ignore-scripts --legacy-peer-deps
{% endif %}
# Many install scripts download a browser or the like that the tests do not need.
if [[ -n {{ manager | sh }} ]] || grep -qE '"hasInstallScript"|"lockfileVersion": 1' ./*.json; then
    timeout 600 {{ "pnpm" if manager.startswith("pnpm") else "npm" }} rebuild || echo 'An install script failed.'
fi
mkdir -p node_modules
# yargs 16 and 17, which mocha starts with, export CommonJS from a file with no suffix. Node 26 takes that for a module.
find . -type f -path '*/node_modules/yargs/yargs' -execdir cp yargs yargs.cjs \; \
    -execdir sed -i -E 's#"\./yargs"([^:]|$)#"./yargs.cjs"\1#g' package.json \;
# A link to one of the repository's own packages must lead to the workspace.
find . -type l -xtype d -print0 | while IFS= read -rd '' link; do
    target=$(realpath --relative-to=. "$link")
    if [[ $target != *node_modules* && $target != ../* ]]; then ln -sfn "/workspace/$target" "$link"; fi
done
rm -rf /tmp/npm-cache
