// A Go program that runs OpenMP regions through cgo. Like every Go program, it exits without running exit handlers.
package main

/*
#cgo CFLAGS: -fopenmp
#cgo LDFLAGS: -fopenmp
#include <omp.h>

static void region(void) {
#pragma omp parallel num_threads(2)
	for (double end = omp_get_wtime() + 0.1; omp_get_wtime() < end;) {}
}
*/
import "C"

import "fmt"

func main() {
	for step := 0; step < 10; step++ {
		C.region()
	}
	fmt.Println("done")
}
