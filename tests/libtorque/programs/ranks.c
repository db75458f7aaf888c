/* Each rank prints its number, the sum of all ranks, its node and the task that it belongs to. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(void) {
    int rank, sum;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    printf("%d %d %s %s\n", rank, sum, getenv("TORSION_NODE"), getenv("PBS_TASKNUM"));
    return MPI_Finalize();
}
