"""Hadoop's settings for a store. PyArrow never sees them, so it may stand in only if none of them matters.

One that is not known to be harmless could mean another server, another identity, encryption or an ACL.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from xml.etree import ElementTree

from lrspark.sources.file import URI, s3_endpoint, store_of

_KEY_STORE = r"hadoop\.security\.credential\.provider\.path"
_NAMESPACES = {
    "s3": r"fs\.s3[an]?\.",
    "gs": r"(?:fs\.gs|google\.cloud)\.",
    "abfs": r"fs\.(?:azure|abfss?)\.",
    "hdfs": r"(?:dfs|fs\.hdfs|hadoop(?=\.rpc\.|\.security\.authentication$))\.",
}
ABOUT_STORES = f"^(?:{'|'.join([*_NAMESPACES.values(), _KEY_STORE])})"

# Names within a namespace, or their first words, that change only speed, logging or Hadoop's own committers.
_HARMLESS = {
    "s3": """impl attempts retry maxRetries sleepTimeSeconds maxConnections threads max.total.tasks
        executor.capacity connection.maximum connection.timeout connection.establish connection.request
        connection.acquisition connection.idle connection.keepalive connection.ttl socket ssl.channel.mode
        path.style.access paging list.version block.size blocksize buffer fast.upload multipart
        multiobjectdelete bulk.delete readahead input experimental.input.fadvise experimental.fadvise
        vectored prefetch committer directory.marker downgrade.syncable.exceptions change.detection
        etag.checksum probe bucket.probe create.performance performance.flags user.agent select""",
    "gs": """impl project.id block.size working.dir reported.permissions application.name.suffix batch
        http.max.retry http.connect-timeout http.read-timeout max.requests.per.batch glob
        list.max.items.per.call status.parallel implicit.dir.repair copy.with.rewrite rewrite inputstream
        outputstream fadvise vectored performance.cache metadata.cache marker.file.pattern
        create.items.conflict.check""",
    "abfs": """impl io.retry read readahead readaheadqueue enable.readahead write.request.size block.size
        buffer data.blocks.buffer concurrentRequestCount list.max.results user.agent enable.autothrottling""",
    # Reading only. libhdfs finds the name nodes in the site's own files. The rest is for servers.
    "hdfs": """impl namenode datanode journalnode secondary federation balancer cluster.administrators hosts
        http https webhdfs permissions nameservices internal.nameservices ha client.failover client.retry
        client.socket-timeout client.read client.write client.block.write client.use.datanode.hostname
        domain.socket replication blocksize block.size blockreport heartbeat bytes-per-checksum checksum""",
}
# Spark copies these from its environment, which PyArrow reads too.
_COPIED = {
    "AWS_ACCESS_KEY_ID": ("access.key", "awsAccessKeyId"),
    "AWS_SECRET_ACCESS_KEY": ("secret.key", "awsSecretAccessKey"),
    "AWS_SESSION_TOKEN": ("session.token",),
}


def ignored_settings(settings: Mapping[str, str], place: str) -> list[str]:
    """Of settings that differ from Hadoop's defaults, those that PyArrow would be wrong to ignore."""
    uri = URI.fullmatch(place)
    if not uri or (store := store_of(uri[1])) not in _NAMESPACES:
        return []
    harmless, ignored = tuple(f"{words}." for words in _HARMLESS[store].split()), []
    for key, value in settings.items():
        if namespace := re.match(_NAMESPACES[store], key):
            name = key[namespace.end() :].removeprefix(f"bucket.{uri[2]}.")
            # A bucket's name can hold dots, so `bucket.lake.eu.endpoint` counts for `lake` too.
            is_for_another = name.startswith("bucket.") and store == "s3"
            matters = not (is_for_another or f"{name}.".startswith(harmless) or _agrees(store, name, value))
        else:
            matters = store != "hdfs" and bool(re.fullmatch(_KEY_STORE, key))
        if matters and value.strip():
            ignored.append(key)
    return sorted(ignored)


def _agrees(store: str, name: str, value: str) -> bool:
    """Whether PyArrow does as this setting says anyway."""
    if store != "s3":
        return False
    endpoint = s3_endpoint() or "https://s3.amazonaws.com"
    own = {each: [os.environ.get(variable)] for variable, names in _COPIED.items() for each in names}
    own |= {
        "endpoint": [endpoint.rstrip("/"), endpoint.rstrip("/").partition("://")[2]],
        "endpoint.region": [os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")],
        "connection.ssl.enabled": ["false" if endpoint.startswith("http:") else "true"],
    }
    return (value.rstrip("/") if name == "endpoint" else value) in own.get(name, ())


def s3_identity() -> tuple[str | None, str | None]:
    """Where, and as whom, the environment sends this process."""
    return s3_endpoint(), os.environ.get("AWS_ACCESS_KEY_ID")


def site_settings() -> dict[str, str]:
    """From the files that Spark puts on its class path. For Connect, which lists none of their settings."""
    folders = [os.environ.get(name) for name in ("HADOOP_CONF_DIR", "YARN_CONF_DIR", "SPARK_CONF_DIR")]
    folders += [f"{home}/conf" for home in [os.environ.get("SPARK_HOME")] if home]
    files = [Path(folder, f"{name}-site.xml") for folder in folders if folder for name in ("core", "hdfs")]
    entries = (
        entry for file in files if file.is_file() for entry in ElementTree.parse(file).iter("property")
    )
    return {entry.findtext("name", "").strip(): entry.findtext("value", "") for entry in entries}
