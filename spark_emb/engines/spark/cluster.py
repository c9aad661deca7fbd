"""What a classic session's own scheduler knows of the cluster."""

from pyspark import SparkContext

from spark_emb.engines.interface import Cluster
from spark_emb.engines.spark import sizing
from spark_emb.machine import usable_memory


def is_local(context: SparkContext) -> bool:
    return sizing.master_kind(context.getConf().get) == "local"


def can_claim_cores(context: SparkContext) -> bool:
    """Through a resource profile. Under dynamic allocation that asks for new executors, away from the kept corpus."""
    return not is_local(context) and not sizing.is_dynamic(context.getConf().get)


def survey(context: SparkContext) -> Cluster:
    scheduler, setting = context._jsc.sc(), context.getConf().get
    if is_local(context):
        return sizing.cluster_of(setting, 1, scheduler.schedulerBackend().defaultParallelism(), usable_memory, True)

    def machine_memory() -> int:
        return context.parallelize([0], 1).map(lambda _: usable_memory()).first()

    running = max(1, scheduler.getExecutorMemoryStatus().size() - 1)
    slots = scheduler.maxNumConcurrentTasks(scheduler.resourceProfileManager().defaultResourceProfile())
    return sizing.cluster_of(setting, running, slots, machine_memory, can_claim_cores(context))
