# From the repository's root: docker build -f deploy/Dockerfile -t handrail .
FROM python:3.11-bookworm AS build
WORKDIR /source
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
COPY requirements/base.txt requirements/
# faust-streaming has no wheel for ARM, so there it is built, with this stage's compiler.
RUN python -m venv /opt/handrail \
    && if [ "$(uname -m)" != x86_64 ]; then set -- --no-binary faust-streaming; fi \
    && /opt/handrail/bin/pip install --require-hashes --only-binary :all: "$@" -r requirements/base.txt
COPY pyproject.toml README.md LICENSE ./
COPY schemas schemas
COPY streams streams
RUN /opt/handrail/bin/pip install --no-deps .

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --user-group --no-create-home --shell /usr/sbin/nologin handrail \
    && install -d -o handrail -g handrail /var/lib/handrail
COPY --from=build /opt/handrail /opt/handrail
ENV PATH=/opt/handrail/bin:$PATH HANDRAIL_DATA_DIR=/var/lib/handrail
# By number, so that Kubernetes can tell that it is not root.
USER 10001:10001
VOLUME /var/lib/handrail
ENTRYPOINT ["handrail"]
CMD ["worker"]
