function New-HpcJob {
    <#
    .SYNOPSIS
    Creates a job, which is Configuring until Submit-HpcJob.
    .EXAMPLE
    New-HpcJob -Name prices -NumCores 16 | Add-HpcTask -CommandLine hostname | Submit-HpcJob
    #>
    [CmdletBinding(PositionalBinding = $false)]
    [OutputType('Torsion.Hpc.SchedulerJob')]
    param(
        # A name for the job.
        [Parameter(Position = 0)] [string] $Name,
        # Its project.
        [string] $Project,
        # The queue, if not the default one.
        [string] $Queue,
        # 0 to 4000, Lowest, BelowNormal, Normal, AboveNormal, Highest, or Normal+100.
        [string] $Priority = 'Normal',
        # Stop the job this long after it starts: [[DAYS:]HOURS:]MINUTES, or Infinite.
        [string] $RunTime,
        # The most cores that its tasks use at once, as MAX or 'MIN-MAX'. MIN sets none aside.
        [string] $NumCores,
        # For each task, as for qsub -l: 'mem=4gb,gpus=1', or a hashtable.
        [object[]] $Resources,
        # Each task has its nodes to itself.
        [bool] $Exclusive,
        # Run only on this node.
        [string[]] $RequestedNodes,
        # Run only on nodes that have all these properties.
        [string[]] $NodeGroups,
        # Variables for every task: 'A=1;B=2', or a hashtable.
        [object[]] $JobEnv,
        # The exit codes that are no failure, such as '0,2..5'.
        [string[]] $ValidExitCodes,
        # The first task to fail stops the rest.
        [bool] $FailOnTaskFailure,
        # What depends on a failed task is always cancelled, so only $true is accepted.
        [bool] $FailDependentTasks = $true,
        # Wait until these jobs have Finished.
        [long[]] $ParentJobIds,
        # Not supported.
        [Parameter(DontShow)] [string] $NumNodes,
        # Not supported.
        [Parameter(DontShow)] [string] $NumSockets,
        # Not supported.
        [Parameter(DontShow)] [bool] $RunUntilCanceled,
        # Not supported.
        [Parameter(DontShow)] [string] $JobFile,
        # The head node's name or URL, if not $env:TORSION_URL.
        [string] $Scheduler
    )
    try {
        Deny-Unsupported $PSBoundParameters @{
            NumNodes         = 'cap a job with -NumCores; only a task has nodes'
            NumSockets       = 'ask for cores with -NumCores'
            RunUntilCanceled = 'a job ends with its last task'
            JobFile          = 'XML is not read; use Add-HpcTask'
        }
        if (-not $FailDependentTasks) {
            Deny '-FailDependentTasks $false is not supported: a task never runs after one that it depends on has failed'
        }
        $job = (Connect-Scheduler $Scheduler).CreateJob()
        $job.Name = $Name
        $job.Project = $Project
        $job.Queue = $Queue
        $job.ExpandedPriority = ConvertFrom-Priority $Priority
        $job.Runtime = ConvertFrom-RunTime $RunTime
        $job.MaximumNumberOfCores = (ConvertFrom-Count NumCores $NumCores)[1]
        $job.IsExclusive = $Exclusive
        $job.ValidExitCodes = $ValidExitCodes -join ','
        $job.FailOnTaskFailure = $FailOnTaskFailure
        Copy-Pair JobEnv $JobEnv $job.EnvironmentVariables ';'
        Copy-Pair Resources $Resources $job.Resources ','
        if ($RequestedNodes) { $job.Resources['hostlist'] = (Split-Name $RequestedNodes) -join ',' }
        if ($NodeGroups) { $job.Resources['feature'] = (Split-Name $NodeGroups) -join ':' }
        foreach ($parent in $ParentJobIds) { $job.ParentJobIds.Add($parent) }
        $job.Scheduler.AddJob($job)
    }
    catch { $PSCmdlet.ThrowTerminatingError((ConvertTo-Refusal $_)) }
    foreach ($warning in $job.Warnings) { $PSCmdlet.WriteWarning($warning) }
    $job
}

function Add-HpcTask {
    <#
    .SYNOPSIS
    Adds a task to a job, also while it runs, and returns the job.
    .DESCRIPTION
    A task is a line for bash on a node. In a sweep, each * in the command line, the name and the
    paths becomes the value: *** fills it with zeros to three digits, and ^* is a star.
    .EXAMPLE
    Add-HpcTask -JobId 35 -Parametric -Start 0 -End 9 -WorkDir /shared/apps -CommandLine "asian_options 1.0*"
    #>
    [CmdletBinding(DefaultParameterSetName = 'Id', PositionalBinding = $false)]
    [OutputType('Torsion.Hpc.SchedulerJob')]
    param(
        # The job's id.
        [Parameter(Mandatory, ParameterSetName = 'Id', Position = 0)] [long] $JobId,
        # The job.
        [Parameter(Mandatory, ParameterSetName = 'Job', ValueFromPipeline)] [Torsion.Hpc.SchedulerJob] $Job,
        # What to run. Use single quotes to keep $CCP_TASKID and its kin from PowerShell.
        [Parameter(Mandatory)] [string] $CommandLine,
        # A name, by which other tasks depend on it.
        [string] $Name,
        # Basic or ParametricSweep.
        [Torsion.Hpc.TaskType] $Type,
        # Run once for each value from Start to End.
        [switch] $Parametric,
        # The sweep's first value.
        [int] $Start = 1,
        # Its last value.
        [int] $End,
        # Its step.
        [int] $Increment = 1,
        # Wait until all tasks with these names have Finished.
        [string[]] $Depend,
        # Where it starts on the nodes, if not in your home directory. It is also last on the PATH.
        [string] $WorkDir,
        # A file to read, from the working directory.
        [string] $Stdin,
        # A file to overwrite. Without one, the last 4 KB are kept as the task's Output.
        [string] $Stdout,
        # The same for errors.
        [string] $Stderr,
        # Variables: 'A=1;B=2', or a hashtable. An empty value unsets one.
        [object[]] $Env,
        # Cores on one node for each subtask; of a range, the least.
        [string] $NumCores,
        # Whole nodes for each subtask, which starts on the first.
        [string] $NumNodes,
        # As for qsub -l: 'mem=4gb,gpus=1', or a hashtable.
        [object[]] $Resources,
        # Stop each subtask after [[DAYS:]HOURS:]MINUTES.
        [string] $RunTime,
        # The exit codes that are no failure, such as '0,2..5'.
        [string[]] $ValidExitCodes,
        # A task whose node is lost always runs again, so only $true is accepted.
        [bool] $Rerunnable = $true,
        # The head node's name or URL, if not $env:TORSION_URL.
        [string] $Scheduler
    )
    process {
        try {
            $ranged = [bool] ($PSBoundParameters.Keys -match '^(Start|End|Increment)$')
            $sweep = $Parametric -or $ranged -or $Type -eq 'ParametricSweep'
            if ($sweep -and $Type -eq 'Basic') { Deny 'a task of -Type Basic runs once; leave out -Type or the range' }
            if ($sweep -and -not $PSBoundParameters.ContainsKey('End')) { Deny 'a sweep needs -End, its last value' }
            if ($NumCores -and $NumNodes) { Deny 'a task counts in one unit; give -NumCores or -NumNodes, not both' }
            if (-not $Rerunnable) { Deny '-Rerunnable $false is not supported here; on the cluster, use job modify JOB /rerunnable:false' }
            $target = Resolve-Job $Job $JobId $Scheduler
            $task = $target.CreateTask()
            $task.CommandLine = $CommandLine
            $task.Name = $Name
            if ($sweep) {
                $task.Type = 'ParametricSweep'
                $task.StartValue, $task.EndValue, $task.IncrementValue = $Start, $End, $Increment
            }
            foreach ($other in Split-Name $Depend) { $task.DependsOn.Add($other) }
            $task.WorkDirectory = $WorkDir
            $task.StdInFilePath, $task.StdOutFilePath, $task.StdErrFilePath = $Stdin, $Stdout, $Stderr
            $task.NumberOfCores = (ConvertFrom-Count NumCores $NumCores)[0]
            $task.Runtime = ConvertFrom-RunTime $RunTime
            $task.ValidExitCodes = $ValidExitCodes -join ','
            Copy-Pair Env $Env $task.EnvironmentVariables ';'
            Copy-Pair Resources $Resources $task.Resources ','
            if ($NumNodes) {
                $task.Resources['nodes'] = [Math]::Max(1, (ConvertFrom-Count NumNodes $NumNodes)[0])
                $task.Resources['naccesspolicy'] = 'singlejob'
            }
            $target.AddTask($task)
        }
        catch { $PSCmdlet.ThrowTerminatingError((ConvertTo-Refusal $_)) }
        foreach ($warning in $target.Warnings) { $PSCmdlet.WriteWarning($warning) }
        $target
    }
}

function Submit-HpcJob {
    <#
    .SYNOPSIS
    Submits a job that is Configuring, and returns it.
    .DESCRIPTION
    A job that Failed or was Canceled is requeued: only its subtasks that did not finish run again.
    .EXAMPLE
    Submit-HpcJob -Id 35 | Wait-HpcJob
    #>
    [CmdletBinding(DefaultParameterSetName = 'Id', PositionalBinding = $false, SupportsShouldProcess)]
    [OutputType('Torsion.Hpc.SchedulerJob')]
    param(
        # The job's id.
        [Parameter(Mandatory, ParameterSetName = 'Id', Position = 0)] [Alias('JobId')] [long] $Id,
        # The job.
        [Parameter(Mandatory, ParameterSetName = 'Job', ValueFromPipeline)] [Torsion.Hpc.SchedulerJob] $Job,
        # The head node's name or URL, if not $env:TORSION_URL.
        [string] $Scheduler
    )
    process {
        try {
            $target = Resolve-Job $Job $Id $Scheduler
            if (-not $PSCmdlet.ShouldProcess("job $($target.Id)", 'Submit')) { return }
            $target.Scheduler.SubmitJob($target)
        }
        catch { $PSCmdlet.ThrowTerminatingError((ConvertTo-Refusal $_)) }
        $target
    }
}

function Stop-HpcJob {
    <#
    .SYNOPSIS
    Cancels jobs, and returns them.
    .DESCRIPTION
    What has Finished is kept, and Submit-HpcJob takes up the rest. A refusal for one job does not
    stop the others.
    .EXAMPLE
    Get-HpcJob -Name 'price*' | Stop-HpcJob -Message 'wrong input'
    #>
    [CmdletBinding(DefaultParameterSetName = 'Id', PositionalBinding = $false, SupportsShouldProcess)]
    [OutputType('Torsion.Hpc.SchedulerJob')]
    param(
        # The jobs' ids.
        [Parameter(Mandatory, ParameterSetName = 'Id', Position = 0)] [Alias('JobId')] [long[]] $Id,
        # The job.
        [Parameter(Mandatory, ParameterSetName = 'Job', ValueFromPipeline)] [Torsion.Hpc.SchedulerJob] $Job,
        # Kill at once, with no SIGTERM first.
        [switch] $Force,
        # Let what is running finish, and cancel only what waits.
        [switch] $Graceful,
        # A reason, which is kept with the job.
        [string] $Message,
        # A stopped job always ends as Canceled.
        [Parameter(DontShow)] [string] $State = 'Canceled',
        # The head node's name or URL, if not $env:TORSION_URL.
        [string] $Scheduler
    )
    process {
        foreach ($number in $(if ($Job) { $Job.Id } else { $Id })) {
            try {
                if ($State -ne 'Canceled') { Deny "-State $State is not supported: a stopped job ends as Canceled" }
                $target = Resolve-Job $Job $number $Scheduler
                if (-not $PSCmdlet.ShouldProcess("job $number", 'Cancel')) { continue }
                $target.Scheduler.CancelJob($number, $Message, $Force, $Graceful)
                $target.Refresh()
            }
            catch {
                $PSCmdlet.WriteError((ConvertTo-Refusal $_))
                continue
            }
            $target
        }
    }
}
