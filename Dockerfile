FROM python:3.11-slim

COPY . /src
RUN /src/deploy/install-torch.sh pip --no-cache-dir \
    && pip install --no-cache-dir --constraint /src/constraints.txt '/src[s3]' \
    && useradd --uid 10001 --create-home butfor \
    && install --directory --owner butfor /data

USER butfor
WORKDIR /data
ENV BUTFOR_HOME=/data
EXPOSE 8000
ENTRYPOINT ["butfor"]
CMD ["serve", "--host", "0.0.0.0"]
