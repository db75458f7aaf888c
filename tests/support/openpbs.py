"""What an OpenPBS server prints for `print server` and `print node @default`."""

SERVER = """\
#
# Create resources and set their properties.
#
#
# Create and define resource ngpus
#
create resource ngpus
set resource ngpus type = long
set resource ngpus flag = hn
create resource Qlist
set resource Qlist type = string_array
set resource Qlist flag = h
create resource scratch
set resource scratch type = size
set resource scratch flag = hn
create resource fast
set resource fast type = boolean
set resource fast flag = h
#
# Create queues and set their attributes.
#
create queue workq
set queue workq queue_type = Execution
set queue workq acl_host_enable = False
set queue workq acl_hosts = pine1+pine2
set queue workq default_chunk.Qlist = work
set queue workq max_array_size = 50
set queue workq max_run_res.ncpus = [u:PBS_GENERIC=64]
set queue workq max_queued = [u:PBS_GENERIC=500]
set queue workq max_queued += [u:ana=1000]
set queue workq enabled = True
set queue workq started = True
create queue gpu
set queue gpu queue_type = Execution
set queue gpu resources_min.ngpus = 1
set queue gpu resources_default.preempt_targets = QUEUE=workq
set queue gpu enabled = True
set queue gpu started = True
#
# Set server attributes.
#
set server scheduling = True
set server default_queue = workq
set server log_events = 511
set server mailer = /usr/sbin/sendmail
set server mail_from = adm
set server query_other_jobs = True
set server resources_default.ncpus = 1
set server default_chunk.ncpus = 1
set server scheduler_iteration = 600
set server flatuid = True
set server resv_enable = True
set server node_fail_requeue = 310
set server max_array_size = 10000
set server pbs_license_min = 0
set server pbs_license_max = 2147483647
set server pbs_license_linger_time = 31536000
set server license_count = Avail_Global:1000000 Avail_Local:1000000 Used:0 High_Use:0
set server eligible_time_enable = False
set server job_history_enable = True
set server job_history_duration = 36:00:00
set server max_concurrent_provision = 5
set server max_job_sequence_id = 9999999
"""
NODES = """\
#
# Create nodes and set their properties.
#
create node pine1 Mom=pine1.wood.example
set node pine1 state = job-busy
set node pine1 resources_available.arch = linux
set node pine1 resources_available.fast = True
set node pine1 resources_available.host = pine1
set node pine1 resources_available.hpmem = 0b
set node pine1 resources_available.mem = 65536000kb
set node pine1 resources_available.ncpus = 16
set node pine1 resources_available.Qlist = work
set node pine1 resources_available.Qlist += debug
set node pine1 resources_available.scratch = 2tb
set node pine1 resources_available.vnode = pine1
set node pine1 resv_enable = True
set node pine1 sharing = default_shared
create node pine2
set node pine2 state = state-unknown,down
set node pine2 resources_available.ncpus = 8
set node pine2 resources_available.ngpus = 2
set node pine2 queue = gpu
set node pine2 comment = "node down: communication closed"
set node pine2 resv_enable = True
"""
