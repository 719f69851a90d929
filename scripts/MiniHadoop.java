import java.io.File;
import java.io.FileOutputStream;
import java.io.OutputStream;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.MiniYARNCluster;

/** HDFS and YARN on loopback, in the working folder, until standard input closes. Started by cluster.py. */
public class MiniHadoop {
  public static void main(String[] arguments) {
    try {
      serve();
    } catch (Throwable failure) {
      failure.printStackTrace();
      System.exit(1); // Hadoop's threads would keep the JVM alive
    }
    System.exit(0);
  }

  private static void serve() throws Exception {
    Configuration conf = new YarnConfiguration();
    for (String server : List.of("yarn.resourcemanager", "yarn.nodemanager")) {
      conf.set(server + ".hostname", "localhost");
      conf.set(server + ".bind-host", "127.0.0.1");
    }
    conf.set("yarn.nodemanager.env-whitelist", "JAVA_HOME,KGLIB_CACHE,SPARK_LOCAL_IP");
    conf.set("yarn.nodemanager.disk-health-checker.enable", "false");
    conf.set("yarn.minicluster.yarn.nodemanager.resource.memory-mb", "16384");
    conf.set("yarn.scheduler.maximum-allocation-mb", "16384");
    // Without this the mini cluster turns off the checks of physical and virtual memory, which are on by default.
    conf.set("yarn.minicluster.control-resource-monitoring", "true");
    // Else the node manager leaves the killing to control groups, which it does not have here.
    conf.set("yarn.nodemanager.resource.memory.enforced", "false");
    conf.set("yarn.scheduler.minimum-allocation-mb", "256");
    conf.set("yarn.scheduler.capacity.root.queues", "default");
    conf.set("yarn.scheduler.capacity.root.default.capacity", "100");
    conf.set("yarn.scheduler.capacity.maximum-am-resource-percent", "1");

    try (MiniDFSCluster hdfs = new MiniDFSCluster.Builder(conf, new File("hdfs").getAbsoluteFile()).build();
        MiniYARNCluster yarn = new MiniYARNCluster("yarn", 1, 1, 1)) {
      hdfs.waitActive();
      hdfs.getFileSystem().mkdirs(hdfs.getFileSystem().getHomeDirectory());
      yarn.init(conf);
      yarn.start();
      if (!yarn.waitForNodeManagersToConnect(60_000)) {
        throw new IllegalStateException("The node manager did not connect.");
      }
      Configuration client = new Configuration(false);
      client.set("fs.defaultFS", hdfs.getURI().toString());
      client.set("dfs.replication", "1");
      client.set("yarn.application.classpath", "$HADOOP_CONF_DIR");
      for (String service : List.of("address", "scheduler.address", "webapp.address")) {
        client.set("yarn.resourcemanager." + service, yarn.getConfig().get("yarn.resourcemanager." + service));
      }
      for (String name : List.of("core-site.xml", "yarn-site.xml")) {
        try (OutputStream file = new FileOutputStream(new File("conf", name))) {
          client.writeXml(file);
        }
      }
      System.out.println("MiniHadoop serves " + hdfs.getURI());
      System.in.readAllBytes();
    }
  }
}
