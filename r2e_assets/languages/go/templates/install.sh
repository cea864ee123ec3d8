unset GOPROXY
export GOGC=400
{% for folder in folders %}
# Fetches and compiles just the imported packages. Some are for other systems, so only a failed download is an error.
(cd {{ folder | sh }} && xargs go list -e -deps -export -f '{% raw %}{{with .Error}}{{.}}{{end}}{% endraw %}' </opt/env/deps/imports.txt) | tee -a /tmp/problems
{% endfor %}
if grep -E 'Get "|: (429|5[0-9][0-9]) |no space left' /tmp/problems; then exit 1; fi
rm -rf /tmp/problems head imports.txt
