import json
import re
import shutil

import pytest

from tests.support.paths import CHECKOUT

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("pwsh"), reason="PowerShell (pwsh) is not installed"),
]
MODULE = CHECKOUT / "sdk/Torsion.psd1"


@pytest.fixture
def pwsh(cluster, desktop):
    def run(script):
        whole = f"$ErrorActionPreference = 'Stop'; Import-Module '{MODULE}'\n{script}"
        argv = "pwsh", "-NoProfile", "-NonInteractive", "-Command", whole
        return cluster.run(*argv, env=desktop).stdout

    return run


def messages(pwsh, lines):
    """Returns the message of the error that each line ends with."""
    script = "\n".join(f"try {{ {line} }} catch {{ $_.Exception.Message }}" for line in lines)
    return pwsh(script).splitlines()


def test_the_story_works_as_typed(pwsh):
    shown = pwsh(r"""
        $id = (New-HpcJob).Id
        Add-HpcTask -JobId $id -Parametric -Start 0 -End 9 -WorkDir \\head\Applications `
            -CommandLine "asian_options 1.0*" | Out-Null
        Submit-HpcJob -Id $id | Wait-HpcJob | Out-String
        Get-HpcTask -JobId $id -TaskId 1 -SubTaskId 4 | fl
    """)
    assert re.search(r"Id +Name +State +Owner.*\n.*\n[0-9]+ +job +Finished ", shown)
    assert re.search(r"CommandLine +: asian_options 1.03\n", shown)
    assert re.search(r"Output +: interest 1.03  price 5.6226 ", shown)


def test_objects_flow_through_pipelines(pwsh):
    facts = pwsh("""
        $job = New-HpcJob -Name 'Łódź "2"' -Priority BelowNormal+100 -NumCores 1-2 -RunTime 1:30 `
                -JobEnv @{ A = 'é' } -ValidExitCodes 0,2..5 |
            Add-HpcTask -Name make -Start 10 -End 30 -Increment 10 -Env 'B=b' -WorkDir $env:APPS `
                -CommandLine 'echo * $A $B; [ * != 20 ] || [ -e mended ]' |
            Add-HpcTask -Depend make -CommandLine 'echo last; exit 3' |
            Submit-HpcJob | Wait-HpcJob
        $failed = "$($job.State) $($job | Get-HpcTask -State Failed)"
        New-Item mended | Out-Null
        Get-HpcJob -State Failed -Name 'Łódź*' | Submit-HpcJob | Wait-HpcJob | Out-Null
        $job.Refresh()
        $long = New-HpcJob | Add-HpcTask -CommandLine 'sleep 600' | Submit-HpcJob
        @{
            failed = $failed
            job = "$($job.State) $($job.Name) $($job.ExpandedPriority) $($job.Runtime)"
            ids = ($job | Get-HpcTask).Id -replace '^[0-9]+'
            outputs = ($job | Get-HpcTask).Output
            sweep = (Get-HpcTask -JobId $job.Id -TaskId 1).CommandLine
            first = ($job | Get-HpcTask | Select-Object -First 1).EndValue
            listed = "$(Get-HpcJob)" -eq $long.Id
            stopped = ($long | Stop-HpcJob -Force -Message enough | Wait-HpcJob).Reason
            nodes = (Get-HpcNode -State Online -HealthState OK).NetBiosName
            cores = (Get-HpcNode *2).ProcessorCores
            help = @(Get-Command -Module Torsion | Get-Help | Where-Object Examples).Count
        } | ConvertTo-Json
    """)
    facts = json.loads(facts)
    assert re.fullmatch(r"Failed [0-9]+\.1 [0-9]+\.1\.2", facts.pop("failed"))
    assert "enough" in facts.pop("stopped")
    assert facts == {
        "job": 'Finished Łódź "2" 1100 5400',
        "ids": [".1", ".1.1", ".1.2", ".1.3", ".2"],
        "outputs": [None, "10 é b\n", "20 é b\n", "30 é b\n", "last\n"],
        "sweep": "echo * $A $B; [ * != 20 ] || [ -e mended ]",
        "first": 30,
        "listed": True,
        "nodes": ["node1", "node2"],
        "cores": 4,
        "help": 8,
    }


def test_a_refusal_gives_its_cause_and_adds_nothing(pwsh):
    causes = {
        "$job = New-HpcJob; $job | Add-HpcTask -Start 9 -End 0 -CommandLine x": "runs backwards",
        "$job | Add-HpcTask -Depend nobody -CommandLine x": "nobody",
        "$job | Add-HpcTask -Parametric -CommandLine x": "a sweep needs -End",
        "$job | Add-HpcTask -RunTime 2h -CommandLine x": "-RunTime 2h: write",
        "$job | Get-HpcTask; $job | Submit-HpcJob": "task",
        "$job | Stop-HpcJob -State Finished": "-State Finished is not supported",
        "New-HpcJob -JobFile a.xml": "-JobFile is not supported",
        "Get-HpcJob -Id 9999": "there is no job 9999",
    }
    for message, cause in zip(messages(pwsh, causes), causes.values(), strict=True):
        assert cause in message
        assert "Exception" not in message


def test_the_token_goes_only_to_a_server_that_is_trusted(pwsh, desktop):
    url = desktop["TORSION_URL"]
    causes = {
        f"Get-HpcNode -Scheduler {url.replace('127.0.0.1', 'localhost')}": "is for another name",
        "$env:TORSION_TOKEN = 'wrong'; Get-HpcNode": "token",
        "$env:TORSION_CA_FILE = '~/other.crt'; Get-HpcNode": "is not signed by the authority",
        "$env:TORSION_CA_FILE = 'absent.crt'; Get-HpcNode": "cannot use",
        "$env:TORSION_CA_FILE = ''; Get-HpcNode": "is not trusted here; set TORSION_CA_FILE",
    }
    for message, cause in zip(messages(pwsh, causes), causes.values(), strict=True):
        assert cause in message
