{# For our own scripts alone. Agents install themselves with uv too, and must find it as it comes. #}
export UV_NO_CACHE=1 UV_NO_CONFIG=1 UV_PYTHON_DOWNLOADS=never
