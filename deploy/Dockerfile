# The image of the driver and the executors on Kubernetes. From the repository's root:
#   docker build -f deploy/Dockerfile -t kglib:0.2.0 .
ARG SPARK_VERSION=4.3.0
FROM apache/spark:${SPARK_VERSION} AS spark

# Spark's own image has an older Python than kglib needs, so only its entry point is taken.
FROM python:3.11-slim-bookworm
ARG SPARK_VERSION
RUN apt-get update \
    && apt-get install --yes --no-install-recommends openjdk-17-jre-headless libgomp1 procps tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 185 --create-home spark
COPY --from=spark /opt/entrypoint.sh /opt/entrypoint.sh

COPY pyproject.toml README.md /tmp/source/
COPY kglib /tmp/source/kglib
COPY kglib/deploy/driver.py /opt/kglib/driver.py
RUN pip install --no-cache-dir /tmp/source "pyspark==${SPARK_VERSION}" \
    && ln -s /usr/local/lib/python3.11/site-packages/pyspark /opt/spark \
    && KGLIB_CACHE=/opt/kglib python -c "from kglib.spark.jars import graphframes_jars; graphframes_jars()" \
    && ln -s /opt/kglib/jars/*.jar /opt/spark/jars/ \
    && for name in graphframes graphframes-graphx; do ln -s /opt/kglib/jars/"$name"-spark*.jar "/opt/kglib/$name.jar"; done \
    && rm -rf /tmp/source
# Jars for your storage, such as hadoop-aws, go in /opt/spark/jars.

ENV SPARK_HOME=/opt/spark \
    KGLIB_JARS=/opt/kglib/graphframes.jar,/opt/kglib/graphframes-graphx.jar
USER 185
WORKDIR /home/spark
ENTRYPOINT ["/opt/entrypoint.sh"]
