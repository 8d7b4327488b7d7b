<!-- With many small inserts, the system logs would grow faster than the data. -->
<clickhouse>
  <logger><level>warning</level></logger>
  <asynchronous_metric_log remove="1"/>
  <metric_log remove="1"/>
  <part_log remove="1"/>
  <processors_profile_log remove="1"/>
  <query_log remove="1"/>
  <query_metric_log remove="1"/>
  <text_log remove="1"/>
  <trace_log remove="1"/>
</clickhouse>
