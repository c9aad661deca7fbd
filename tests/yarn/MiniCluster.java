import java.io.File;
import java.io.FileOutputStream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.MiniYARNCluster;

/** HDFS and YARN on loopback. Writes their settings to FOLDER/conf, says "ready", and runs until its input closes. */
public class MiniCluster {
    public static void main(String[] arguments) throws Exception {
        File folder = new File(arguments[0]);
        System.setProperty("test.build.data", folder.getPath());
        Configuration conf = new YarnConfiguration();
        conf.set("dfs.blocksize", "16m");
        MiniDFSCluster hdfs = new MiniDFSCluster.Builder(conf, new File(folder, "hdfs")).numDataNodes(1).build();
        hdfs.waitActive();

        // Without the first, the mini cluster switches off the check of a container's memory.
        conf.set("yarn.minicluster.control-resource-monitoring", "true");
        conf.set("yarn.nodemanager.pmem-check-enabled", "true");
        conf.set("yarn.nodemanager.resource.memory.enforced", "false"); // or it leaves the check to cgroups
        conf.set("yarn.nodemanager.vmem-check-enabled", "false");
        conf.set("yarn.nodemanager.container-monitor.interval-ms", "500");
        conf.set("yarn.minicluster.yarn.nodemanager.resource.memory-mb", "16384");
        conf.set("yarn.scheduler.capacity.root.queues", "default");
        conf.set("yarn.scheduler.capacity.root.default.capacity", "100");
        conf.set("yarn.scheduler.capacity.maximum-am-resource-percent", "1");
        conf.set("yarn.nodemanager.disk-health-checker.enable", "false");
        conf.set("yarn.nodemanager.env-whitelist", "JAVA_HOME,PATH,SPARK_LOCAL_IP,NUMBA_CACHE_DIR");
        conf.set("yarn.resourcemanager.am.max-attempts", "1");
        conf.set("yarn.resourcemanager.bind-host", "127.0.0.1");
        conf.set("yarn.nodemanager.bind-host", "127.0.0.1");
        MiniYARNCluster yarn = new MiniYARNCluster("yarn", 1, 1, 1);
        yarn.init(conf);
        yarn.start();
        yarn.waitForNodeManagersToConnect(60_000);

        yarn.getConfig().unset("net.topology.node.switch.mapping.impl"); // a class that only this process has
        new File(folder, "conf").mkdirs();
        for (String name : new String[] {"core-site.xml", "yarn-site.xml"}) {
            try (FileOutputStream file = new FileOutputStream(new File(folder, "conf/" + name))) {
                yarn.getConfig().writeXml(file);
            }
        }
        System.out.println("ready");
        System.in.read();
        Runtime.getRuntime().halt(0);
    }
}
