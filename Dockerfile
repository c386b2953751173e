FROM python:3.11-slim

COPY . /src
# The CPU build of torch is several gigabytes smaller than the default one.
RUN pip install --no-cache-dir --constraint /src/constraints.txt \
        --index-url https://download.pytorch.org/whl/cpu --no-deps torch \
    && pip install --no-cache-dir --constraint /src/constraints.txt '/src[s3]' \
    && useradd --uid 10001 --create-home butfor \
    && install --directory --owner butfor /data

USER butfor
WORKDIR /data
ENV BUTFOR_HOME=/data
EXPOSE 8000
ENTRYPOINT ["butfor"]
CMD ["serve", "--host", "0.0.0.0"]
