{# As under bubblewrap. Docker cannot cap a build's processes, and the kernel caps only a user's who is not root. #}
{% macro as_nobody(script, folders) -%}
mkdir /tmp/home && chown -R 65534:65534 /tmp/home {{ folders }} \
    && HOME=/tmp/home prlimit --nproc=8192 setpriv --reuid=65534 --regid=65534 --clear-groups bash {{ script }} \
    && rm -rf /tmp/home
{%- endmacro %}
FROM {{ recipe.image }} AS dependencies
STOPSIGNAL SIGKILL
RUN missing=$(for tool in git python3; do command -v $tool >/dev/null || echo $tool ca-certificates; done) \
    && if [ -n "$missing" ]; then apt-get update -qq && apt-get install -y -qq --no-install-recommends $missing \
    && rm -rf /var/lib/apt/lists/*; fi \
    && git config --system safe.directory /workspace
{% if recipe.tools %}
RUN {{ recipe.tools }}
{% endif %}
{% if recipe.system_packages %}
RUN apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
    {{ recipe.system_packages | join(" ") }} && rm -rf /var/lib/apt/lists/*
{% endif %}
{% if recipe.env or recipe.path %}
ENV PATH="{% for folder in recipe.path %}{{ (folder | docker)[1:-1] }}:{% endfor %}$PATH"{% for name, value in recipe.env | dictsort %} {{ name }}={{ value | docker }}{% endfor +%}
{% endif %}
{% if recipe.install %}
COPY deps /opt/env/deps
RUN {{ as_nobody("/opt/env/deps/install.sh", "/opt/env") }}
{% endif %}
WORKDIR /workspace
{% if fetches %}

# A stage of its own, so that the upstream address and commit stay out of the agent's image.
FROM dependencies AS source
COPY fetch.sh setup.sh /context/
RUN bash /context/fetch.sh /context/base.pack && rm /context/fetch.sh
{% endif %}

FROM dependencies AS base
{% if fetches %}
COPY --from=source /context /opt/r2e/context
{% else %}
COPY base*.pack setup.sh /opt/r2e/context/
{% endif %}
{% if starts_before_build %}
COPY start.patch /opt/r2e/context/
{% endif %}
RUN {{ as_nobody("/opt/r2e/context/setup.sh", "/workspace /opt/r2e") }} /opt/r2e/context
{% if shares_base %}

# Sibling tasks have all the layers above in common.
FROM base
COPY start /opt/r2e/start
RUN {{ as_nobody("/opt/r2e/start/start.sh", "/opt/r2e/start") }} /opt/r2e/start
{% endif %}
