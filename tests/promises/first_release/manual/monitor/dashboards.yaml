monitor:
  prometheus: /var/lib/node_exporter/textfile/refunds.prom
  post: {webhook: "${DASHBOARD_URL}"}
