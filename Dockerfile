# The HTTP service. docs/shipping.md says how to build and run it.
FROM python:3.12-slim

COPY pyproject.toml README.md /source/
COPY src /source/src
RUN pip install --no-cache-dir "/source[serve]" \
    && useradd --uid 1000 --create-home classrep \
    && install -d -o classrep /models /weights

USER 1000
# The weights are outside the home folder, so that it also runs as whoever owns a mounted folder.
ENV HF_HOME=/weights
# Fetch the weights that every task uses by default, so that the container starts with no network.
RUN ["python", "-c", "import classrep, numpy; classrep.embed(numpy.zeros((32, 32, 3), 'uint8'))"]

VOLUME /models
WORKDIR /models
EXPOSE 8000
HEALTHCHECK --start-period=60s CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/health'); raise SystemExit(c.getresponse().status != 200)"]
# On this address the service refuses to start without CLASSREP_TOKEN, and is read-only without --allow-edits.
ENTRYPOINT ["classrep", "serve", "--host", "0.0.0.0"]
CMD ["model.crl"]
