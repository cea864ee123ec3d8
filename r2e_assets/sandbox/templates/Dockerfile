{# One stage, and only the instructions that every one of Harbor's back ends takes. #}
{# As under bubblewrap. Docker cannot cap a build's processes, and the kernel caps only a user's who is not root. #}
{% macro as_nobody(script, folders) -%}
mkdir /tmp/home && chown -R 65534:65534 /tmp/home {{ folders }} \
    && HOME=/tmp/home prlimit --nproc=8192 setpriv --reuid=65534 --regid=65534 --clear-groups bash {{ script }} \
    && rm -rf /tmp/home
{%- endmacro %}
FROM {{ recipe.image }}
# Terminal agents need tmux and asciinema, and have no network to install them with.
RUN missing=$(for tool in git python3; do command -v $tool >/dev/null || echo $tool ca-certificates; done) \
    && if command -v pip >/dev/null; then pip install -q --no-cache-dir asciinema==2.4.0 || true; fi \
    && if [ -n "$missing" ] || command -v apt-get >/dev/null; then apt-get update -qq \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing tmux \
    $(command -v asciinema >/dev/null || echo asciinema) && rm -rf /var/lib/apt/lists/*; fi \
    && git config --system safe.directory /workspace
COPY init.sh /usr/local/sbin/{{ init }}
RUN chmod 755 /usr/local/sbin/{{ init }}
ENTRYPOINT ["/usr/local/sbin/{{ init }}"]
{% for line in recipe.tools.splitlines() %}
RUN {{ line }}
{% endfor %}
{% if recipe.system_packages %}
RUN apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    {{ recipe.system_packages | join(" ") }} && rm -rf /var/lib/apt/lists/*
{% endif %}
{% if recipe.env or recipe.path %}
ENV PATH="{% for folder in recipe.path %}{{ (folder | docker)[1:-1] }}:{% endfor %}$PATH"{% for name, value in recipe.env | dictsort %} {{ name }}={{ value | docker }}{% endfor +%}
{% endif %}
# A login shell resets PATH. Some builders run this line in one, so it reads the value that its shell started with.
RUN mkdir -p /etc/profile.d && grep -z ^PATH= /proc/$$/environ | xargs -0 printf 'export %q\n' >/etc/profile.d/zz-r2e.sh
{% if recipe.install %}
COPY deps /opt/env/deps
RUN {{ as_nobody("/opt/env/deps/install.sh", "/opt/env") }}
{% endif %}
WORKDIR /workspace

{{ base_comment }}
{% if fetches %}
COPY fetch.sh setup.sh /opt/r2e/context/
RUN cd /opt/r2e/context && bash fetch.sh "$PWD/base.pack" && rm fetch.sh
{% else %}
COPY base*.pack setup.sh /opt/r2e/context/
{% endif %}
{% if starts_before_build %}
COPY start.patch /opt/r2e/context/
{% endif %}
RUN {{ as_nobody("/opt/r2e/context/setup.sh", "/workspace /opt/r2e") }} /opt/r2e/context
{% if shares_base %}

{{ start_comment }}
COPY start /opt/r2e/start
RUN {{ as_nobody("/opt/r2e/start/start.sh", "/opt/r2e/start") }} /opt/r2e/start
{% endif %}
