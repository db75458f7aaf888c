"""Simulates three heads: their Redis, disks, Sentinels and replication managers.

The product's own code numbers the commits, decides who follows whom, and changes the roles. Redis
and Sentinel are models. A commit carries no job, which makes a step cheap enough for a long search.
"""
