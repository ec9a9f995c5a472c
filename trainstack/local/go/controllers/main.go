// The upstream MPIJob and PyTorchJob controllers in one process that listens on no port.
// Their own mains bind :8080 on every interface, or insist on rotating webhook certificates.
package main

import (
	"log"

	"github.com/kubeflow/mpi-operator/cmd/mpi-operator/app/options"
	mpiclient "github.com/kubeflow/mpi-operator/pkg/client/clientset/versioned"
	mpiinformers "github.com/kubeflow/mpi-operator/pkg/client/informers/externalversions"
	mpi "github.com/kubeflow/mpi-operator/pkg/controller"
	kubeflow "github.com/kubeflow/training-operator/pkg/apis/kubeflow.org/v1"
	training "github.com/kubeflow/training-operator/pkg/config"
	"github.com/kubeflow/training-operator/pkg/controller.v1/common"
	"github.com/kubeflow/training-operator/pkg/controller.v1/pytorch"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

const workers = 2

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	// First, because the scheme has no lock and every client's goroutines read it.
	must(kubeflow.AddToScheme(scheme.Scheme))
	ctrl.SetLogger(zap.New())
	ctx := ctrl.SetupSignalHandler()
	config := ctrl.GetConfigOrDie()
	config.QPS, config.Burst = 200, 400

	core, jobs := kubernetes.NewForConfigOrDie(config), mpiclient.NewForConfigOrDie(config)
	coreWatch := informers.NewSharedInformerFactory(core, 0)
	jobWatch := mpiinformers.NewSharedInformerFactory(jobs, 0)
	v1 := coreWatch.Core().V1()
	controller, err := mpi.NewMPIJobController(ctx, core, jobs, nil, nil,
		v1.ConfigMaps(), v1.Secrets(), v1.Services(), coreWatch.Batch().V1().Jobs(), v1.Pods(),
		coreWatch.Scheduling().V1().PriorityClasses(), jobWatch.Kubeflow().V2beta1().MPIJobs(),
		&options.ServerOption{ControllerRateLimit: 200, ControllerBurst: 400})
	must(err)
	coreWatch.Start(ctx.Done())
	jobWatch.Start(ctx.Done())
	go func() { must(controller.Run(workers, ctx.Done())) }()

	// Upstream sets these by flags. Without an image, the workers of a job that has a master are refused.
	training.Config.PyTorchInitContainerImage = training.PyTorchInitContainerImageDefault
	training.Config.PyTorchInitContainerMaxTries = training.PyTorchInitContainerMaxTriesDefault
	manager, err := ctrl.NewManager(config, ctrl.Options{Metrics: metrics.Options{BindAddress: "0"}})
	must(err)
	must(pytorch.NewReconciler(manager, common.GenNonGangSchedulerSetupFunc()).SetupWithManager(manager, workers))
	must(manager.Start(ctx))
}
