{# What process 1 of a Docker container runs. Its input is the files as a tar; its output, /logs as one and then the status. #}
head -c {{ size }} | tar -xC / || exit
# The input ends when r2e does, however that happens.
{ read -r _; kill -9 -1; } <&0 &
{% if not command.network %}
printf '127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n' >/etc/hosts
{% endif %}
cd /workspace
{% for name, value in command.env.items() %}
export {{ (name ~ "=" ~ value) | sh }}
{% endfor %}
timeout -k 2 {{ command.seconds }} bash -c {{ command.script | sh }} </dev/null >&2
status=$?
exec 2>/dev/null
kill -9 -1
tar -cC / logs | head -c {{ max_bytes }}
echo " status $status"
