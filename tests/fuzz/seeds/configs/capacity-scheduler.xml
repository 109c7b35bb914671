<?xml version="1.0" encoding="UTF-8"?>
<configuration>
  <property>
    <name>yarn.scheduler.capacity.root.queues</name>
    <value>web,batch</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.web.capacity</name>
    <value>62.5</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.batch.capacity</name>
    <value>37.5</value>
    <description>Nightly jobs</description>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.batch.accessible-node-labels.red.capacity</name>
    <value>1w</value>
  </property>
</configuration>
