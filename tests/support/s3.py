"""An S3 server on loopback."""

from tests.support.servers import Server, free_port, program

KEYS = {
    "AWS_ACCESS_KEY_ID": "butfor",
    "AWS_SECRET_ACCESS_KEY": "butfor-secret",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}


class S3(Server):
    """SeaweedFS."""

    def command(self):
        weed = program("weed", "micromamba create --prefix .tools --channel conda-forge seaweedfs")
        ports = [
            f"-{part}.port{kind}={free_port()}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")
        ]
        s3 = ["-s3", f"-s3.port={self.port}", f"-s3.port.grpc={free_port()}", "-s3.port.iceberg=0"]
        return [
            weed,
            "server",
            f"-dir={self.folder}",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-master.telemetry=false",
            "-master.volumeSizeLimitMB=16",
            "-volume.max=50",
            "-master.raftHashicorp",
            *ports,
            *s3,
        ]
