# Uses Open OnDemand's Torque adapter as its dashboard does, and prints what it saw.
require "etc"
require "json"
require "pathname"
# The rest of ood_core needs gems that its Torque adapter does not.
%w[errors data_formatter].each { |part| require "ood_core/#{part}" }
%w[node_info script info status adapter factory task].each { |part| require "ood_core/job/#{part}" }
require "ood_core/job/adapters/torque"

prefix, host = ARGV
adapter = OodCore::Job::Factory.build(
  adapter: "torque", host: host, lib: "#{prefix}/lib", bin: "#{prefix}/bin"
)
script = OodCore::Job::Script.new(
  content: "exec sleep 600", job_name: "ondemand", wall_time: 600, submit_as_hold: true,
  native: ["-l", "nodes=1:ppn=2"]
)
id = adapter.submit(script)
seen = { id: id, held: adapter.status(id).to_s }
seen[:mine] = adapter.info_where_owner(Etc.getpwuid.name).map(&:id) & adapter.info_all.map(&:id)
adapter.release(id)
sleep 0.1 until adapter.status(id).running?
job = adapter.info(id)
seen[:running] = [job.job_name, job.job_owner, job.procs, job.wallclock_limit]
adapter.delete(id)
seen[:unknown] = adapter.status("99999").to_s
puts JSON.generate(seen)
